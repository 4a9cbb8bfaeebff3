"""What people say about a password, as against what it is, by language. `phrases.py` says how a list is written.

These matter only where the password would be a plain word: "my password is weak", but "my password is sunshine".

remark    Is never taken for a password.
ending    Marks an adjective or a participle. Such a word is a password only if the text says whose, or what for.
"""

REMARKS: dict[str, dict[str, str]] = {
    "en": {
        "remark": "*ed, kept, written, forgotten, forgot, lost, stolen, sent, set, reset, hidden, shown, known,"
        "given, broken, gone, taken, chosen, found, read, made, built, held, left, too, very, not, no, never, always,"
        "so, a, an, also, only, just, still, now, already, really, pretty, quite, way, much, more, less, most, all,"
        "both, either, one, same, none, null, true, false, weak, strong, long, short, wrong, right, correct,"
        "incorrect, valid, invalid, due, hard, easy, simple, complex, safe, unsafe, secure, insecure, secret,"
        "private, public, unique, different, similar, important, optional, mandatory, necessary, case, old, new,"
        "good, bad, fine, great, ok, okay, terrible, awful, empty, blank, random, default, visible, unknown,"
        "temporary, personal, confidential, enough, ready, expiring, being, going, annoying, boring, stupid, silly,"
        "dumb, see, missing, working, failing, something, nothing, anything, somewhere, what, where, why, how, who,"
        "which, there, here, it, is, me, mine, yours, like, as, out, up, off, over, under, yes, yeah, yep, nope,"
        "sure, thanks, thank, sorry, please, hello, hi, hey, help, cancel, stop, skip, wait, done, later, today,"
        "yesterday, tomorrow, idk, dunno, hmm, str, string, text, password, can't, cannot, don't, isn't, won't, i'm,"
        "i'd, i'll, must, should, can, will, use, rubbish, garbage, trash, crap, shit, lame, lowercase, uppercase,"
        "numeric, alphanumeric",
        "ending": "*ing, *ly, *able, *ible, *ive, *less, *ous, *ent, *ant, *tion, *ful, *ary, *ate",
    },
    "zh": {
        "remark": "什么, 什麼, 多少, 啥, 哪, 不, 没, 沒, 无, 無, 很, 太, 存, 忘, 错, 錯, 在, 由, 用, 了, 否, 因为,"
        "必, 一种, 一个, 一個, 的, 空, 吗, 嗎, 呢, 可, 需, 要, 默认, 预设, 預設, 随机, 隨機, 正确, 正確, 加密, 明文,"
        "怎, 谁, 这, 這, 那, 好, 谢, 謝, 取消, 等, 位, 密码, 密碼, 生日",
    },
    "de": {
        "remark": "nicht, zu, sehr, kein*, ein, eine, schon, noch, leider, nur, auch, so, wieder, falsch, richtig,"
        "korrekt, sicher, unsicher, schwach, stark, kurz, lang, leer, alt, neu, gut, schlecht, weg, geheim, einfach,"
        "abgelaufen, vergessen, verloren, geändert, gesperrt, gespeichert, gehackt, geknackt, gestohlen, ungültig,"
        "gültig, erforderlich, nötig, notwendig, wichtig, bekannt, unbekannt, kompliziert, ja, nein, danke, was, wie",
        "ending": "*lich, *ig, *bar, *iert, *isch, *haft, *end, ge*, ver*, unge*",
    },
    "es": {
        "remark": "muy, demasiado, un, una, lo, más, bastante, segura, insegura, débil, fuerte, corta, larga, fácil,"
        "difícil, correcta, incorrecta, válida, inválida, errónea, obligatoria, necesaria, secreta, privada, nueva,"
        "vieja, antigua, misma, igual, diferente, distinta, importante, mala, buena, otra, sí, gracias, qué",
        "ending": "*ada, *ida, *ado, *ido, *ble, *mente, *oria, *al",
    },
    "fr": {
        "remark": "trop, très, pas, un, une, plus, déjà, bien, assez, faible, fort, court, long, simple, facile,"
        "vide, bon, mauvais, faux, correct, incorrect, valide, invalide, obligatoire, requis, nécessaire, expiré,"
        "oublié, perdu, bloqué, refusé, erroné, sécurisé, compliqué, enregistré, piraté, périmé, différent,"
        "identique, sûr, oui, non, merci, quoi",
        "ending": "*é, *ée, *ble, *aire, *if, *ant, *ent, *el",
    },
    "pt": {
        "remark": "muito, um, uma, não, mais, bem, fraca, forte, curta, longa, fácil, difícil, segura, errada, certa,"
        "correta, incorreta, válida, inválida, obrigatória, necessária, secreta, nova, antiga, mesma, igual,"
        "diferente, importante, vazia, outra, sim, obrigad*",
        "ending": "*ada, *ida, *ado, *ido, *vel, *mente, *ória, *al",
    },
    "it": {
        "remark": "troppo, molto, non, un, una, più, già, stata, debole, forte, corta, lunga, facile, difficile,"
        "semplice, sicura, scaduta, sbagliata, errata, corretta, valida, vuota, obbligatoria, necessaria, richiesta,"
        "segreta, nuova, vecchia, stessa, uguale, diversa, bloccata, cambiata, salvata, sì, grazie",
        "ending": "*ata, *ita, *uta, *bile, *mente, *oria",
    },
    "nl": {
        "remark": "niet, te, erg, heel, geen, een, al, nog, weer, zwak, sterk, kort, lang, leeg, fout, goed, juist,"
        "onjuist, verkeerd, veilig, onveilig, geheim, verlopen, vergeten, kwijt, geldig, ongeldig, verplicht,"
        "vereist, nodig, gewijzigd, veranderd, gehackt, gelekt, geblokkeerd, opgeslagen, hetzelfde, ja, nee, bedankt",
        "ending": "*lijk, *ig, *baar, *eerd, ge*, ver*, on*",
    },
    "ru": {
        "remark": "не, нет, да, слишком, очень, уже, тоже, просто, верный, неверный, правильный, неправильный,"
        "слабый, сложный, простой, короткий, длинный, старый, пустой, надёжный, забыл*, утерян, изменён, сброшен,"
        "украден, взломан, истёк, устарел, секрет, спасибо, что, как",
        "ending": "*ый, *ий, *ой, *ая, *ое, *ен, *ён, *ан, *ть, *ся, *но",
    },
    "pl": {
        "remark": "nie*, za, zbyt, bardzo, już, słabe, silne, krótkie, długie, puste, błędne, złe, dobre, proste,"
        "wymagane, poprawne, prawidłowe, bezpieczne, ważne, tajne, tak, dziękuję",
        "ending": "*ne, *we, *te, *łe, *ie",
    },
    "id": {
        "remark": "tidak, terlalu, sangat, salah, benar, lemah, kuat, kosong, rahasia, wajib, lupa, ya, yang"
    },
    "vi": {"remark": "không, quá, rất, gì, sai, đúng, yếu, mạnh, bắt buộc, cần, một, bí mật, quên, vâng"},
    "ar": {"remark": "غير, لا, نعم, خاطئة, صحيحة, ضعيفة, قوية, مطلوبة, نفسها, شكرا"},
    "tr": {"remark": "yanlış, hatalı, geçersiz, çok, değil, unuttum, evet, hayır, bilmiyorum"},
    "hi": {"remark": "नहीं, हाँ, गलत, भूल, nahi, haan, galat"},
}
