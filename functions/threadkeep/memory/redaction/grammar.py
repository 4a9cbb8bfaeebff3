"""The words that tie a value to a label, by language. `phrases.py` says how a list is written.

is        Joins a label to its value.
is?       Does so only in a text of this language: elsewhere it is another word.
filler    May stand beside that word: "it is now".
of        Begins what the secret is for: "for the router".
changed   With one of `to`, joins them too: "changed it to".
mine      Says whose it is.
the       The definite article.
and       Begins another clause.
asks      Makes a sentence a request for the value.
again     Stands for a label nearby: "the new one is", "I typed".
aside     May follow a value, as no part of it.
"""

GRAMMAR: dict[str, dict[str, str]] = {
    "en": {
        "is": "is, was, are, *'s, its, be, reads, says, shows, equals",
        "filler": "it, that, which, now, still, just, simply, actually, currently, always, probably, will, should,"
        "must, might, would, this, here, number, no, no., num, code, like, set as, literally, by the way, btw",
        "of": "for, to, on, of, at, in, from, with, by, since, until, about, after, before, than, via, using, into,"
        "that, i, they, you, we, sent",
        "changed": "chang*, set, reset, updat*, switched",
        "to": "to, as",
        "mine": "my, our, your, his, her, their, *'s",
        "the": "the, that, this",
        "and": "and, but, because, so, or, if, when, while",
        "asks": "what, what's, whats, which, enter, type, provide, tell, give, send me, share, confirm, need, paste,"
        "read, input, may i have, can i have, can i get, choose",
        "again": "new one, old one, other one, current one, it, typed, typing, entered, entering, tried, put in,"
        "in with",
        "aside": "btw, by the way, lol, haha, ok, okay, please, pls, plz, thanks, thx, can you, can u, could you,"
        "i think, i guess, now, though, too",
    },
    "zh": {
        "is": "是, 为, 為, 改成, 换成, 換成, 设成, 設成, 设置成, 改了, 系, 係",
        "filler": "就, 了, 我, 已, 已经, 刚, 现在, 还, 也, 都, 应该, 用的, 设的, 改, 换, 设, 设置, 号, 号码, 號,"
        "號碼, 数, 我的",
        "mine": "我, 我的, 我们的, 我家, 你的, 您的, 他的, 她的, 用户的",
        "and": "但, 因为, 所以, 然后, 而且",
        "asks": "多少, 什么, 什麼, 输入, 輸入, 提供, 告诉, 告訴, 告知, 发给, 发我",
    },
    "de": {
        "is": "ist, war, lautet, lautete, heißt, wäre",
        "filler": "es, er, die, jetzt, nun, übrigens, einfach, noch, immer, nummer, nr, nr.",
        "of": "für, fuer, fürs, von, vom, zum, zur, bei, beim, im, am, auf, mit, seit, bis, aus, des, der, meiner,"
        "meines",
        "changed": "*ändert, ändere, gesetzt, zurückgesetzt",
        "to": "auf, zu, in",
        "mine": "mein*, unser*, dein*, ihr, ihre, sein, seine",
        "the": "der, die, das, den",
        "and": "und, aber, weil, oder, wenn",
        "asks": "wie lautet, wie ist, was ist, welche*, geben sie, gib, nennen, nenne, eingeben, brauche, benötige",
        "again": "das neue, die neue, das alte, die alte",
    },
    "es": {
        "is": "es, era, será, sería, sigue siendo",
        "filler": "ahora, el, que, número, nº, nueva, actual",
        "of": "de, del, para, en, con, por, desde, a, al, que",
        "changed": "cambi*, puse, actualicé",
        "to": "a, por",
        "mine": "mi, mis, tu, su, nuestra, nuestro",
        "the": "el, la, este, esta",
        "and": "y, pero, porque, cuando",
        "asks": "cuál, dime, dame, dígame, indica*, indíque*, introdu*, ingres*, escrib*, proporcion*, necesito",
        "again": "la nueva, el nuevo, la anterior, el anterior",
    },
    "fr": {
        "is": "est, c'est, était, c'était, sera",
        "filler": "le, maintenant, toujours, désormais, numéro, n°",
        "of": "de, du, des, pour, sur, à, au, en, par, avec, depuis, dans, chez, que",
        "changed": "chang*, modifié, remplacé, mis",
        "to": "en, par, pour, à",
        "mine": "mon, ma, mes, ton, votre, notre, son",
        "the": "le, la, ce",
        "and": "et, mais, parce, quand",
        "asks": "quel, quelle, c'est quoi, saisi*, entrez, entrer, indiqu*, donne*, communiqu*, besoin",
    },
    "pt": {
        "is": "é, era, eh, será, ficou",
        "filler": "agora, ainda, número, nova, atual",
        "of": "do, da, de, para, pra, pro, na, em, com, desde",
        "changed": "mudei, troquei, alterei, mudou, alterada, redefini",
        "to": "para, pra, por",
        "mine": "meu, minha, seu, sua, teu, tua, nosso, nossa",
        "the": "o",
        "and": "mas, porque, quando",
        "asks": "qual, digit*, inform*, insira, diga, me passa, me passe, preciso",
    },
    "it": {
        "is": "è, era, sarà",
        "filler": "ora, adesso, ancora, numero",
        "of": "di, del, della, dello, dell', per, su, sul, da, dal, nel, con, che",
        "changed": "cambiat*, impostat*, modificat*",
        "to": "in, a, con, su",
        "mine": "mio, mia, tuo, tua, suo, sua, nostro, nostra",
        "the": "il, la, questo, questa",
        "and": "però, perché, quando",
        "asks": "qual, quale, inseri*, dimmi, dammi, indica*, fornisc*, fornir*, digit*",
    },
    "nl": {
        "is": "is, was, luidt, wordt",
        "filler": "nu, het, nog, steeds, gewoon, nummer",
        "of": "van, voor, op, bij, met, sinds, naar, uit",
        "changed": "veranderd, gewijzigd, aangepast, ingesteld",
        "to": "in, naar, op",
        "mine": "mijn, m'n, je, jouw, uw, ons, onze, zijn, haar",
        "the": "de, het, deze",
        "and": "maar, omdat",
        "asks": "wat is, welk*, voer, vul, geef, noem",
    },
    "ja": {
        "is": "は, が, を",
        "filler": "番号, 今, たしか, 確か",
        "mine": "私の, 僕の, 俺の, 自分の, うちの, あなたの",
        "and": "ので, けど, ですが",
        "asks": "入力, 教えて, 何, お知らせ, お願い, 伺",
    },
    "ko": {
        "is": "는, 은, 가, 이, 를, 을",
        "filler": "번호, 지금, 이제",
        "mine": "내, 제, 나의, 저의, 우리",
        "and": "는데, 지만, 그리고",
        "asks": "입력, 알려, 뭐, 무엇, 말씀, 어떻게 되",
    },
    "ru": {
        "is": "это, был, будет, такой, теперь, стоит",
        "filler": "сейчас, у меня, номер, серия, новый",
        "of": "от, для, к, на, в, из, с, по, до, за",
        "changed": "*менял*, *менил*, поставил*, установил*",
        "to": "на",
        "mine": "мой, моя, наш, твой, ваш, его, её",
        "the": "вот, этот",
        "and": "но, потому, если, когда",
        "asks": "какой, каков, введи*, назови*, укажи*, скажи*, сообщи*, продиктуй*, пришли*, напиши*",
    },
    "hi": {
        "is": "है, hai",
        "filler": "नंबर",
        "mine": "मेरा, मेरी, आपका, अपना, mera, meri, aapka, apna",
        "and": "और, लेकिन, aur, lekin",
        "asks": "क्या है, बता*, दर्ज, kya hai, batao, bataiye",
    },
    "ar": {
        "is": "هي, هو",
        "filler": "الخاصة بي, الخاص بي, الجديدة, رقم",
        "of": "في, من, على, منذ",
        "changed": "غيرت, تغيير",
        "to": "إلى",
        "and": "لكن, لأن",
        "asks": "ما, ماهي, ماهو, أدخل, إدخال, أرسل",
    },
    "tr": {
        "filler": "artık, şu, numarası, numaram",
        "mine": "benim, bizim",
        "and": "ve, ama, çünkü",
        "asks": "nedir, ne, girin*, söyle*, yazın*, paylaş*",
    },
    "pl": {
        "is": "jest, brzmi, było",
        "is?": "to",
        "filler": "teraz, numer",
        "of": "do, dla, od, na, z, w",
        "changed": "zmieni*, ustawi*",
        "to": "na",
        "mine": "mój, moj, moje, moja, twój, twoje, nasze",
        "and": "ale, bo, oraz",
        "asks": "jaki, jakie, podaj, podać, wpisz, wprowadź",
    },
    "id": {
        "is": "adalah, yaitu, ialah",
        "filler": "saya, aku, nya, sekarang, nomor, baru",
        "of": "untuk, dari, di, ke, sejak",
        "changed": "*ganti, *ubah",
        "to": "jadi, menjadi, ke",
        "and": "tapi, karena",
        "asks": "apa, berapa, masukkan, sebutkan, berikan",
    },
    "vi": {
        "is": "là",
        "is?": "la",
        "filler": "của tôi, cua toi, của mình, của em, mới, số",
        "of": "của, cua, cho, từ",
        "changed": "đổi, đặt",
        "to": "thành",
        "and": "và, nhưng, vì",
        "asks": "là gì, nhập, cung cấp, cho biết, bao nhiêu",
    },
}
