"""The words near a label that say whether a value is a secret, by language. `phrases.py` says how a list is written.

lock      Things that a secret opens, and ways that one arrives. Near these, "code" and "pass" are labels.
other     Other things that have a number, a name or a code. They claim the value for themselves.
vague     Those of `other` that may also stand before a card number or an identity number.
phone     Claims a number that is long enough to dial.
address   Near these, an Indian "PIN" of six digits is a postal code.
unit      Follows an amount.
"""

TOPICS: dict[str, dict[str, str]] = {
    "en": {
        "lock": "wifi, wi-fi, wlan, router, login, log in, sign in, user, username, admin, root, gmail, email,"
        "netflix, vpn, ssh, bank*, atm, debit, card, upi, sim, sms, sent, texted, emailed, received, door, gate,"
        "alarm, the safe, my safe, *lock, locker, lockbox, garage, keypad, unlock*, iphone, ipad, laptop, voicemail,"
        "whatsapp, verif*, digit, i got",
        "other": "order, tracking, parcel, shipment, invoice, ticket, booking, reservation, reference, ref, flight,"
        "room, seat, zip, postal, post, postcode, area, country, dial*, error, exit, status, fault, return, response,"
        "promo*, discount, coupon, voucher, referral, product, item, part, model, serial, imei, isbn, sku, iban,"
        "swift, sort, routing, branch, billing, course, colour, color, tariff, version, build, commit, hash, digest,"
        "checksum, folder, directory, bucket, job, task, fingerprint, sha256, port, line, id, uuid, username,"
        "user name, address, ends, ending, expir*, last four, last 4, hotline, over, above, under, below, worth,"
        "limit, fee, price, cost*, balance, amount, salary, length, count, size, timeout, year, how much, how many,"
        "transaction, txn, tx, contract, wallet, customer, student, employee, member, membership, my user",
        "vague": "id, billing, wallet, balance, under, over, above, below, expir*, ends, ending",
        "phone": "phone, mobile, cell, call, tel, fax, whatsapp",
        "address": "address, road, rd, street, lane, nagar, marg, colony, sector, layout, flat, floor, village,"
        "district, dist, city, area, locality, near, live*, deliver*, ship*, courier, post*, india, *delhi, mumbai,"
        "bengaluru, bangalore, chennai, kolkata, hyderabad, pune, ahmedabad, jaipur, lucknow, noida, gurgaon,"
        "gurugram, kochi, *pradesh, maharashtra, karnataka, kerala, tamil nadu, gujarat, rajasthan, punjab, bengal,"
        "telangana, bihar, haryana, odisha",
        "unit": "dollar*, euro*, pounds, rupees, usd, eur, gbp, inr, rs, rmb, cny, yuan, yen, €, $, £, ₹, ₽, miles,"
        "km, points, lines, times, users, people, tokens, words, char*, bytes, bit, bits, digit*, ms, seconds,"
        "minutes, hours, days, years, rounds, iterations, attempts",
    },
    "zh": {
        "lock": "银行, 支付, 取款, 登录, 邮箱, 微信, 门, 門, 锁, 鎖, 短信, 开机, 账号, 帳號",
        "other": "航班, 订单, 訂單, 单号, 單號, 快递, 房间, 客服, 尾号, 到期, 限额, 额度, 超过, 错误, 编号, 账号,"
        "帳號, 用户名, 长度, 邮编, 余额, 金额, 版本, 提交, 哈希, 地址",
        "vague": "账号, 帳號, 编号",
        "phone": "电话, 電話, 手机, 手機",
        "unit": "年, 月, 元, 块, 美元, 欧元, 位, 个, 個, 次, 秒, 分钟, 天, 字",
    },
    "de": {
        "lock": "*karte, *tür, *tuer, tresor, *schloss, handy, konto, benutzer*, nutzer, anmeld*, geschickt,"
        "bekommen, erhalten, überweisung, alarmanlage",
        "other": "bestell*, sendung*, paket*, rechnung*, auftrag*, kunden*, artikel*, buchung*, flug*, zimmer*,"
        "fehler*, rabatt*, gutschein*, postleitzahl, plz, benutzername, länge, betrag, kostet, zeile",
        "phone": "telefon*, handy*, rufnummer",
        "unit": "zeichen, stellen, stellig*, meter*, mal, sekunden, minuten, tage*, franken",
    },
    "es": {
        "lock": "banco, tarjeta, cajero, puerta, portal, alarma, candado, caja fuerte, correo, cuenta, usuario,"
        "celular, móvil, llegó, enviaron, mandaron, recibí*, enviamos",
        "other": "pedido, orden, seguimiento, envío, factura, reserva, vuelo, habitación, descuento, cupón, producto,"
        "artículo, barras, área, país, cliente, interbancaria, nombre de usuario, mi usuario, longitud, saldo, precio,"
        "línea",
        "phone": "teléfono, celular, móvil",
        "unit": "pesos, dólares, caracteres, dígitos, veces, días",
    },
    "fr": {
        "lock": "banque, carte, porte, portail, immeuble, alarme, cadenas, coffre, compte, utilisateur, identifiant,"
        "messagerie, reçu, envoyé, téléphone",
        "other": "commande, suivi, colis, facture, réservation, vol, chambre, erreur, réduction, produit, article,"
        "client, barre*, retour, sortie, longueur, montant, prix, ligne",
        "phone": "téléphone, portable",
        "unit": "caractères, chiffres, fois, jours, octets",
    },
    "pt": {
        "lock": "banco, cartão, porta, portão, alarme, cofre, cadeado, conta, usuário, recebi, chegou, enviaram",
        "other": "pedido, encomenda, rastre*, fatura, voo, quarto, erro, desconto, cupom, produto, cep, fila,"
        "atendimento, valor, linha",
        "phone": "telefone, celular, telemóvel",
        "unit": "reais, vezes, dias",
    },
    "it": {
        "lock": "banca, bancomat, carta, porta, portone, cancello, allarme, cassaforte, lucchetto, utente, ricevuto,"
        "arrivato, inviato",
        "other": "ordine, spedizione, fattura, prenotazione, volo, errore, sconto, prodotto, articolo, postale,"
        "avviamento, lunghezza, importo, riga",
        "phone": "telefono, cellulare",
        "unit": "caratteri, cifre, volte, giorni",
    },
    "nl": {
        "lock": "*deur, kluis, *slot, bankpas, pinpas, gebruiker*, ontvangen, gekregen, gestuurd",
        "other": "bestel*, zending*, pakket*, factuur*, vlucht*, kamer*, fout*, korting*, klant*, gebruikersnaam,"
        "bedrag, regel",
        "phone": "telefoon*, mobiel*",
        "unit": "tekens, cijfers, keer, dagen",
    },
    "ja": {
        "lock": "ログイン, 銀行, カード, 玄関, ドア, ロック, 金庫, 届, メール, ユーザー, アカウント, 認証",
        "other": "注文, 追跡, 伝票, 問い合わせ, 予約, 郵便, エラー, 商品, 割引, クーポン, 終了, 証券, 銘柄, 部屋,"
        "期限, ユーザー名",
        "phone": "電話, 携帯",
        "unit": "円, 桁, 行, 文字, 回, 日, バイト, ビット",
    },
    "ko": {
        "lock": "로그인, 은행, 카드, 현관, 도어락, 금고, 문자, 받은, 아이디, 계정, 인증",
        "other": "주문, 운송장, 송장, 예약, 우편, 오류, 에러, 상품, 할인, 쿠폰, 종목, 종료, 아이디, 만료, 고객센터",
        "phone": "전화, 휴대폰, 핸드폰",
        "unit": "원, 년, 줄, 자, 글자, 회, 초, 바이트, 비트",
    },
    "ru": {
        "lock": "смс, банк*, карт*, двер*, домофон*, подъезд*, сейф*, замк*, замок, почты, вайфа*, логин*, вход*,"
        "пришёл, пришел, прислали, телефона, госуслуг*",
        "other": "заказ*, трек*, посылк*, рейс*, ошибк*, товар*, город*, стран*, регион*, скидк*, индекс*, возврата,"
        "завершения, выхода, подразделения, длина, сумм*, строк*, логин",
        "phone": "телефон*",
        "unit": "руб*, символ*, знак*, цифр*, раз, год*, дней, байт*, бит*",
    },
    "hi": {
        "lock": "एटीएम, बैंक, कार्ड, यूपीआई, आया",
        "other": "ऑर्डर, डाक",
        "phone": "फोन, मोबाइल",
        "address": "पता, शहर, गाँव, गांव, जिला, नगर, रोड, इलाक*, दिल्ली, मुंबई, pata, gaon",
        "unit": "रुपये, रुपए, rupaye",
    },
    "ar": {
        "lock": "*بطاقة, *بنك, *باب, *حساب*, وصلني, *رسالة",
        "other": "*بريدي, *طلب, *خطأ, *خصم, *شحنة, *منتج",
        "phone": "*هاتف*, *جوال*",
        "unit": "ريال, درهم, جنيه, دينار, أحرف",
    },
    "tr": {
        "lock": "kart*, kapı*, kasa*, gelen, geldi, hesab*",
        "other": "posta, sipariş*, kargo*, takip, hata, indirim, ürün, alan",
        "phone": "telefon*",
        "unit": "tl, lira, karakter*, hane*",
    },
    "pl": {
        "lock": "kart*, drzwi, domofon*, klatk*, bram*, sejf*, konta, dostałem, dostałam",
        "other": "pocztowy, zamówieni*, przesyłk*, błędu, rabatowy, produktu, kreskowy, wyjścia",
        "unit": "zł, złotych, znaków, cyfr",
    },
    "id": {
        "lock": "kartu, pintu, akun, brankas",
        "other": "pos, pesanan, resi, kesalahan, diskon, produk, barang",
        "phone": "telepon, hp",
        "unit": "rupiah, ribu, karakter",
    },
    "vi": {
        "lock": "thẻ, cửa, ngân hàng, tài khoản, đăng nhập, tin nhắn",
        "other": "bưu điện, bưu chính, đơn hàng, vận đơn, lỗi, giảm giá, sản phẩm, vùng, sinh viên, nhân viên",
        "phone": "điện thoại",
        "unit": "đồng, vnd, ký tự",
    },
}
