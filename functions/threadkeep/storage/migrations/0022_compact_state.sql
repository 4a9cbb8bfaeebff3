-- Set in a checkpoint that is stored as its changes: see `storage/compact/`. It is compressed already.
ALTER TABLE checkpoints ADD packed bytea;
ALTER TABLE checkpoints ALTER packed SET STORAGE EXTERNAL;
