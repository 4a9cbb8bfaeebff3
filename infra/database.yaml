AWSTemplateFormatVersion: "2010-09-09"
Description: Aurora PostgreSQL Serverless v2 for Threadkeep, which pauses when idle, and its network

Parameters:
  EngineVersion: {Type: String, Default: "17.9", Description: Aurora pauses from 16.3 on.}
  MinCapacity:
    Type: Number
    Default: 0
    MinValue: 0
    Description: 0 pauses after five minutes with no connection. 0.5 stays awake, so that no request waits for it.
  MaxCapacity: {Type: Number, Default: 4, MinValue: 1}
  BackupDays: {Type: Number, Default: 14, MinValue: 1, MaxValue: 35}
  DeletionProtection: {Type: String, Default: "true", AllowedValues: ["true", "false"]}

Conditions:
  Pauses: !Equals [!Ref MinCapacity, "0"]

Resources:
  Vpc:
    Type: AWS::EC2::VPC
    Properties: {CidrBlock: 10.42.0.0/16, EnableDnsSupport: true, EnableDnsHostnames: true}

  PrivateSubnetA:
    Type: AWS::EC2::Subnet
    Properties: {VpcId: !Ref Vpc, CidrBlock: 10.42.1.0/24, AvailabilityZone: !Select [0, !GetAZs ""]}

  PrivateSubnetB:
    Type: AWS::EC2::Subnet
    Properties: {VpcId: !Ref Vpc, CidrBlock: 10.42.2.0/24, AvailabilityZone: !Select [1, !GetAZs ""]}

  # The way out. Functions in a VPC reach the model and AWS's own APIs only through it, and it is charged by the
  # hour, idle or not. There is one, to halve that: while its zone is down, the functions reach nothing outside.

  PublicSubnet:
    Type: AWS::EC2::Subnet
    Properties: {VpcId: !Ref Vpc, CidrBlock: 10.42.0.0/24, AvailabilityZone: !Select [0, !GetAZs ""]}

  InternetGateway:
    Type: AWS::EC2::InternetGateway

  InternetAttachment:
    Type: AWS::EC2::VPCGatewayAttachment
    Properties: {VpcId: !Ref Vpc, InternetGatewayId: !Ref InternetGateway}

  PublicRoutes:
    Type: AWS::EC2::RouteTable
    Properties: {VpcId: !Ref Vpc}

  PublicRouteOut:
    Type: AWS::EC2::Route
    DependsOn: InternetAttachment
    Properties: {RouteTableId: !Ref PublicRoutes, DestinationCidrBlock: 0.0.0.0/0, GatewayId: !Ref InternetGateway}

  PublicSubnetRoutes:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties: {SubnetId: !Ref PublicSubnet, RouteTableId: !Ref PublicRoutes}

  NatAddress:
    Type: AWS::EC2::EIP
    DependsOn: InternetAttachment
    Properties: {Domain: vpc}

  NatGateway:
    Type: AWS::EC2::NatGateway
    Properties: {SubnetId: !Ref PublicSubnet, AllocationId: !GetAtt NatAddress.AllocationId}

  PrivateRoutes:
    Type: AWS::EC2::RouteTable
    Properties: {VpcId: !Ref Vpc}

  PrivateRouteOut:
    Type: AWS::EC2::Route
    Properties: {RouteTableId: !Ref PrivateRoutes, DestinationCidrBlock: 0.0.0.0/0, NatGatewayId: !Ref NatGateway}

  # Free, and keeps users' files off the NAT gateway, which also charges by the gigabyte.
  S3Endpoint:
    Type: AWS::EC2::VPCEndpoint
    Properties:
      VpcId: !Ref Vpc
      VpcEndpointType: Gateway
      ServiceName: !Sub "com.amazonaws.${AWS::Region}.s3"
      RouteTableIds: [!Ref PrivateRoutes]

  PrivateSubnetARoutes:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties: {SubnetId: !Ref PrivateSubnetA, RouteTableId: !Ref PrivateRoutes}

  PrivateSubnetBRoutes:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties: {SubnetId: !Ref PrivateSubnetB, RouteTableId: !Ref PrivateRoutes}

  ClientSecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Properties: {VpcId: !Ref Vpc, GroupDescription: Members may connect to the database}

  DatabaseSecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      VpcId: !Ref Vpc
      GroupDescription: Postgres, from the client group only
      SecurityGroupIngress:
        - {IpProtocol: tcp, FromPort: 5432, ToPort: 5432, SourceSecurityGroupId: !Ref ClientSecurityGroup}

  # The database. There is no RDS Proxy: its open connections would keep Aurora from pausing.

  DatabaseSubnets:
    Type: AWS::RDS::DBSubnetGroup
    Properties:
      DBSubnetGroupDescription: Private subnets
      SubnetIds: [!Ref PrivateSubnetA, !Ref PrivateSubnetB]

  Cluster:
    Type: AWS::RDS::DBCluster
    DeletionPolicy: Snapshot
    UpdateReplacePolicy: Snapshot
    Properties:
      Engine: aurora-postgresql
      EngineVersion: !Ref EngineVersion
      DatabaseName: threadkeep
      Port: 5432
      MasterUsername: threadkeep
      # RDS keeps the password in Secrets Manager, and rotates it every week.
      ManageMasterUserPassword: true
      StorageEncrypted: true
      BackupRetentionPeriod: !Ref BackupDays
      CopyTagsToSnapshot: true
      DeletionProtection: !Ref DeletionProtection
      DBSubnetGroupName: !Ref DatabaseSubnets
      VpcSecurityGroupIds: [!Ref DatabaseSecurityGroup]
      ServerlessV2ScalingConfiguration:
        MinCapacity: !Ref MinCapacity
        MaxCapacity: !Ref MaxCapacity
        SecondsUntilAutoPause: !If [Pauses, 300, !Ref "AWS::NoValue"]

  Writer:
    Type: AWS::RDS::DBInstance
    Properties:
      Engine: aurora-postgresql
      DBInstanceClass: db.serverless
      DBClusterIdentifier: !Ref Cluster
      PubliclyAccessible: false

Outputs:
  Url:
    Description: Without credentials
    Value: !Sub "postgresql://${Cluster.Endpoint.Address}:5432/threadkeep?sslmode=require"
    Export: {Name: !Sub "${AWS::StackName}-Url"}
  Secret:
    Value: !GetAtt Cluster.MasterUserSecret.SecretArn
    Export: {Name: !Sub "${AWS::StackName}-Secret"}
  SubnetIds:
    Value: !Sub "${PrivateSubnetA},${PrivateSubnetB}"
    Export: {Name: !Sub "${AWS::StackName}-SubnetIds"}
  ClientSecurityGroup:
    Value: !Ref ClientSecurityGroup
    Export: {Name: !Sub "${AWS::StackName}-ClientSecurityGroup"}
