"""What people call a secret, by language. `phrases.py` says how a list is written.

password, code, card, cvv, identity, key   Name a secret and little else.
password?, code?, identity?, key?          Are also ordinary words, so the rules want more evidence.
phrase                                     Names a password of several words.
login                                      Names a user and a password together: "ana / hunter2".
purpose                                    Follows a code: "use 482913 to log in".
lookalike                                  Holds a label, and is none.
"""

LABELS: dict[str, dict[str, str]] = {
    "en": {
        "password": "*password, pass word, pass-word, passwd, passwrd, passwrod, pasword, pswd, psw, pwd, pw, p/w,"
        "passcode, wifi pass, wifi key, wi-fi key, wpa key, wpa2 key, network key, psk",
        "password?": "pass, passwords, security answer",
        "phrase": "passphrase, pass phrase, seed phrase, recovery phrase, secret phrase, seed words, recovery words,"
        "mnemonic phrase",
        "login": "login, log-in, logon, credentials, creds",
        "code": "pin, pins, pin code, pin-code, pincode, mpin, puk, otp, totp, 2fa, mfa, passcode, authenticator,"
        "verification code*, verify code, verification number, one-time code*, one time code*, onetime code*,"
        "security code*, secret code, login code*, log-in code*, sign-in code*, sign in code*, signin code*,"
        "auth code*, authentication code*, authorization code*, authorisation code*, two-factor code*,"
        "two factor code*, sms code*, text code*, access code*, recovery code*, backup code*, reset code*,"
        "door code*, gate code*, alarm code*, unlock code*, garage code*, safe code*, lock code*, lockbox code*,"
        "keypad code*, entry code*, key code, keycode, got a code, opens with, unlocks with, pass code*",
        "code?": "code, combination, combo, token",
        "purpose": "to log in, to login, to sign in, to verify, to unlock",
        "card": "credit card, debit card, bank card, card number, card no, visa, mastercard, amex",
        "cvv": "cvv, cvv2, cvc, cvc2, security code, sec code, digits on the back",
        "identity": "ssn, itin, social security, social number, social no, social insurance, passport,"
        "national insurance, ni number, driver's licen*, drivers licen*, driver licen*, driving licen*, national id,"
        "tax id, taxpayer id, resident id, state id, government id, id card, id number, identity card,"
        "identity number, tax number, tax no, tax file number, employer identification, aadhaar, aadhar, pan card,"
        "pan number, nric, hkid",
        "identity?": "social, ein, sin, tin, tfn, pan, nino",
        "key": "api key, api_key, api-key, apikey, api token, api_token, api secret, api_secret, access key,"
        "access_key, access-key, access token, access_token, accesstoken, auth token, auth_token, authtoken,"
        "auth key, refresh token, refresh_token, session token, session cookie, bot token, secret key, secret_key,"
        "secretkey, client secret, client_secret, clientsecret, private key, private_key, privatekey, license key,"
        "licence key, product key, recovery key, signing key, encryption key, signing secret, webhook secret",
        "key?": "key, token, secret, bearer, authorization: basic",
        "lookalike": "password manager*, password polic*, password hash*, password_hash, password file,"
        "password field, password hint, password reset, password length, password protected, password-protected,"
        "password error*, password bug*, password page, password form, password rule*, password requirement*,"
        "first pass, second pass, gym pass, parking pass,"
        "rolling pin*, bowling pin*, safety pin*, enamel pin*, lapel pin*, map pin*, location pin*, boarding pass,"
        "bus pass, day pass, ski pass, season pass, rail pass, game pass, passport photo*, passport application,"
        "public key, public_key, primary key, duplicate key, foreign key, cache key, sort key, partition key,"
        "idempotency key, idempotency-key, idempotency_key, object key, s3 key, host key, gpg key, pgp key,"
        "issue key, page token, page_token, next token, next_token, source code, bank code, code review, qr code,"
        "dress code",
    },
    "zh": {
        "password": "密码, 密碼, 口令",
        "phrase": "助记词, 助記詞",
        "login": "账密, 账号密码, 帳號密碼",
        "code": "验证码, 驗證碼, 认证码, 認證碼, 校验码, 动态码, 動態碼, 短信码, 簡訊碼, 安全码, 安全碼, 授权码,"
        "授權碼, 登录码, 登入碼, 门禁码, 門禁碼, 开门码, 解锁码, 解鎖碼, 收到的码, pin码, pin碼",
        "card": "行卡, 信用卡, 借记卡, 储蓄卡, 卡号, 卡號",
        "cvv": "安全码, 安全碼, 背面三位, 背面3位, 背面的三位, 背面的3位, 背面后三位, 背面后3位, 背面的后三位,"
        "末三碼",
        "identity": "身份证, 身份證, 身分證, 护照, 護照, 社保号, 社保卡号, 税号, 社会安全号, 社会保障号, 驾照, 駕照,"
        "驾驶证, 证件号, 證件號, 通行证",
        "key": "密钥, 秘钥, 密鑰, 金鑰, 令牌, 私钥, 私鑰",
        "lookalike": "达芬奇密码, 達文西密碼, 摩斯密码, 摩斯密碼, 流量密码, 财富密码, 基因密码, 密码学, 密碼學,"
        "密码管理, 密碼管理, 密码子",
    },
    "de": {
        "password": "*passwort, *kennwort, pw, passwörter, wlan-schlüssel, netzwerkschlüssel",
        "login": "zugang, zugangsdaten, anmeldedaten, logindaten",
        "code": "*geheimzahl, geheimnummer, bestätigungscode, verifizierungscode, sicherheitscode, einmalcode,"
        "zugangscode, anmeldecode, freischaltcode, entsperrcode, türcode, tresorcode, alarmcode, sms-code, smstan,"
        "mtan, pushtan",
        "code?": "tan, *kombination",
        "card": "kreditkarte*, kartennummer",
        "cvv": "*prüfnummer, prüfziffer, sicherheitscode",
        "identity": "reisepass*, passnummer, personalausweis*, ausweisnummer, steuer-id, steuernummer,"
        "steueridentifikationsnummer, sozialversicherungsnummer, rentenversicherungsnummer, führerscheinnummer,"
        "ahv-nummer",
        "key": "api-schlüssel, lizenzschlüssel, zugriffsschlüssel, privater schlüssel, private schlüssel",
        "lookalike": "passwort-manager, passwort-hash",
    },
    "es": {
        "password": "contraseña, password, contrasenya, clave de acceso, clave secreta, clave del wifi, clave wifi",
        "password?": "clave, contra",
        "phrase": "frase semilla, frase de recuperación",
        "login": "credenciales",
        "code": "nip, código de verificación, código de seguridad, código de acceso, código secreto, número secreto,"
        "código de desbloqueo, clave dinámica",
        "code?": "código, combinación",
        "card": "tarjeta",
        "cvv": "código de seguridad",
        "identity": "dni, nif, curp, pasaporte, cédula, seguridad social, seguro social, documento de identidad,"
        "licencia de conducir, carnet de conducir",
        "identity?": "nie, rut, nss, cuit, cuil",
        "key": "clave api, clave de api, clave de la api, clave privada, llave privada, token de acceso",
        "lookalike": "palabra clave, palabras clave, clave primaria, clave pública, en contra, código del banco",
    },
    "fr": {
        "password": "mot de passe, mot-de-passe, mots de passe, mdp, clé wifi, clé wi-fi, clé wpa, code wifi",
        "phrase": "phrase secrète, phrase de récupération",
        "login": "identifiants",
        "code": "code secret, code confidentiel, code pin, code de vérification, code de sécurité, code d'accès,"
        "code de validation, code de connexion, code à usage unique, code de déverrouillage, code d'entrée, digicode",
        "card": "carte bancaire, carte bleue, carte de crédit, numéro de carte",
        "cvv": "cryptogramme, code de sécurité",
        "identity": "sécurité sociale, numéro de sécu, passeport, carte d'identité, numéro fiscal,"
        "permis de conduire, assurance sociale",
        "key": "clé api, clé d'api, clé privée, clé secrète, jeton d'accès",
        "key?": "jeton",
    },
    "pt": {
        "password": "senha, password, palavra-passe, palavra passe",
        "login": "credenciais",
        "code": "código de verificação, código de segurança, código de acesso, código de autenticação",
        "code?": "código",
        "card": "cartão",
        "cvv": "código de segurança",
        "identity": "cpf, cnh, passaporte, cartão de cidadão, número de contribuinte, carteira de identidade",
        "identity?": "rg",
        "lookalike": "código do banco, chave pix",
        "key": "chave de api, chave da api, chave api, chave privada, chave secreta, token de acesso",
    },
    "it": {
        "password": "password, pw, parola d'ordine, parola d'accesso, chiave di accesso",
        "login": "credenziali",
        "code": "codice di verifica, codice di sicurezza, codice di accesso, codice d'accesso, codice segreto,"
        "codice di sblocco, codice monouso",
        "code?": "codice, combinazione",
        "card": "carta di credito, carta di debito, numero della carta, numero di carta",
        "cvv": "codice di sicurezza",
        "identity": "codice fiscale, passaporto, carta d'identità, carta di identità, numero di patente",
        "key": "chiave api, chiave privata, chiave segreta",
    },
    "nl": {
        "password": "*wachtwoord, paswoord",
        "password?": "ww",
        "login": "inloggegevens",
        "code": "verificatiecode, beveiligingscode, toegangscode, inlogcode, bevestigingscode, ontgrendelcode,"
        "deurcode, alarmcode, kluiscode, eenmalige code",
        "card": "creditcard*, kaartnummer",
        "cvv": "beveiligingscode",
        "identity": "bsn, burgerservicenummer, sofinummer, paspoort*, rijbewijsnummer, rijksregisternummer",
        "key": "api-sleutel, privésleutel, geheime sleutel",
    },
    "ja": {
        "password": "パスワード, ぱすわーど, パスコード, パスフレーズ, 暗号化キー",
        "password?": "パス, パスワ, 合言葉",
        "code": "暗証番号, 暗証コード, 認証コード, 認証番号, 確認コード, セキュリティコード, ワンタイムコード,"
        "解除コード, 解除番号, pinコード, ピンコード",
        "code?": "コード",
        "card": "クレジットカード, クレカ, カード番号",
        "cvv": "セキュリティコード",
        "identity": "マイナンバー, 個人番号, パスポート, 旅券番号, 免許証, 年金番号",
        "key": "apiキー, アクセスキー, シークレットキー, アクセストークン, 秘密鍵",
        "key?": "トークン",
        "lookalike": "のパス名, ファイルパス, ファイルのパス, コンパス, キャンパス, バイパス, レコード, バーコード",
    },
    "ko": {
        "password": "비밀번호, 비밀 번호, 비번, 패스워드, 암호",
        "code": "인증번호, 인증 번호, 인증코드, 인증 코드, 보안코드, 보안 코드, 확인 코드, 핀번호, 핀 번호",
        "code?": "코드",
        "card": "신용카드, 체크카드, 카드번호, 카드 번호",
        "cvv": "보안코드, 보안 코드",
        "identity": "주민등록번호, 주민번호, 외국인등록번호, 여권, 운전면허",
        "key": "api 키, api키, 액세스 키, 비밀 키, 시크릿 키, 개인 키, 액세스 토큰",
        "key?": "토큰",
        "lookalike": "암호화, 암호학, 레코드, 바코드",
    },
    "ru": {
        "password": "пароль, паролем, пароля, parol",
        "password?": "пасс, пароли, кодовое слово",
        "phrase": "сид-фраза, парольная фраза, секретная фраза",
        "code": "пин, пин-код*, пинкод*, пин код*, код подтверждения, код доступа, код безопасности, смс-код*,"
        "проверочный код, одноразовый код, секретный код, код авторизации",
        "code?": "код",
        "card": "номер карты, карта, карту",
        "identity": "паспорт, паспорта, паспортные данные, снилс, инн, водительское удостоверение",
        "key": "api-ключ, api ключ, ключ api, секретный ключ, приватный ключ, закрытый ключ, ключ доступа",
        "key?": "токен",
    },
    "hi": {
        "password": "पासवर्ड",
        "code": "पिन, पिन कोड, पिनकोड, ओटीपी, सत्यापन कोड",
        "code?": "कोड",
        "card": "कार्ड नंबर",
        "identity": "आधार नंबर, आधार कार्ड, आधार संख्या, पैन नंबर, पैन कार्ड, पासपोर्ट",
    },
    "ar": {
        "password": "*كلمة المرور, *كلمة السر, *كلمة مرور*, *كلمة سر, *باسورد*, *باسوورد*",
        "code": "*رمز التحقق, *كود التحقق, *رمز التأكيد, *رمز الدخول, *رمز التفعيل, *كود التفعيل, *الرقم السري,"
        "*الرمز السري, رقمي السري",
        "code?": "الرمز, الكود, رمز, كود",
        "card": "*رقم البطاقة, رقم بطاقتي",
        "identity": "*رقم الهوية, رقم هويتي, *جواز السفر, جواز سفري, *الرقم القومي, *رقم الإقامة",
    },
    "tr": {
        "password": "şifre, şifrem, şifremi, şifremiz, şifresi, şifresini, şifren, şifreniz, şifrenizi, şifreyi,"
        "parolam, parolamı, parolası, parolanız, parolanızı",
        "password?": "parola",
        "code": "doğrulama kod*, onay kod*, güvenlik kod*, sms kod*, giriş kod*",
        "code?": "kod, kodu, kodum",
        "card": "kredi kart*, kart numara*",
        "identity": "kimlik no*, kimlik numara*, tc kimlik, tckn, pasaport*",
    },
    "pl": {
        "password": "hasło, hasłem, hasła",
        "code": "kod weryfikacyjny, kod dostępu, kod sms, kod blik, kod jednorazowy, kod autoryzacyjny",
        "code?": "kod",
        "card": "numer karty",
        "identity": "pesel, paszport*, numer dowodu, dowód osobisty",
    },
    "id": {
        "password": "kata sandi*, kata laluan, sandi saya, password, passwordnya, passwordku",
        "password?": "sandi, sandinya",
        "code": "kode verifikasi*, kode keamanan, kode akses, kode rahasia, pinnya, otpnya",
        "code?": "kode, kodenya",
        "card": "kartu kredit, nomor kartu",
        "identity": "ktp, npwp, paspor",
        "identity?": "nik",
    },
    "vi": {
        "password": "mật khẩu, mật mã",
        "password?": "mk",
        "code": "mã xác nhận, mã xác minh, mã xác thực, mã bảo mật, mã mở khóa",
        "code?": "mã",
        "card": "số thẻ, thẻ tín dụng",
        "identity": "cccd, cmnd, căn cước, hộ chiếu, mã số thuế",
    },
    # These have labels only, so a password that is a plain word is not found in them.
    "sv, da, no": {
        "password": "*lösenord, *lösenordet, *adgangskode, *adgangskoden, kodeord*, *passord, *passordet",
        "code": "pinkod*, engångskod*, engangskode*, verifieringskod*, portkod*",
        "identity": "personnummer, cpr-nummer, fødselsnummer",
    },
    "fi, cs, hu, ro, el, uk, he, fa, th": {
        "password": "salasana, salasanani, heslo, jelszó, jelszavam, parola mea, κωδικός πρόσβασης, סיסמה, הסיסמה,"
        "رمز عبور, گذرواژه, รหัสผ่าน",
        "code": "vahvistuskoodi, ověřovací kód, пін, пін-код, код підтвердження, קוד אימות, รหัสยืนยัน",
    },
}
