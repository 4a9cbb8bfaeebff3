"""Words that claim nothing: grammar, and the words in which any conversation is retold ("the user asked about").

A language that is not listed is checked with all its words, so more of its honest sentences are dropped.
"""

import re

# For each language, its grammar and then its words of retelling. The grammar also tells the language of a sentence.
SPACED = {
    "en": (
        """a about after again all along already also although am an and another any are around as at be because
        been before being between both but by can could currently d did do does during each either for from further
        had has have having he her here him his how however i if in including instead into is it its just later ll m
        may me might more most much my no not now of on once one only or other our out over re regarding s several
        she should since so some something still such t than that the their them themselves then there these they
        this those through to too until up us ve very via was we were what when where whether which while who whose
        why will with would yes you your user users january february march april june july august september october
        november december monday tuesday wednesday thursday friday saturday sunday today""",
        """assistant conversation chat message ask question answer reply replied respond response say said
        tell told talk speak spoke discuss mention state note share explain explanation describe inform information
        inquire inquiry enquire request want wish need seek sought look know learn find found get got give gave given
        receive provide offer suggest suggestion recommend recommendation advise advice tip idea option help assist
        assistance confirm acknowledge agree clarify clarified correct thank greet greeting introduce express
        indicate report interested curious detail name call list make made use try tried new various general
        specific initially finally previously recently topic subject focus issue problem solve resolve solution
        result outcome complete successful successfully draft way step""",
    ),
    "es": (
        """a al como con cual cuando de del donde el ella en era es esta estan este fue ha han la las le les lo los
        mas me mi no o para pero por que se si sin sobre son su sus tambien tiene un una unos unas y ya ahora
        usuario usuaria""",
        """asistente conversacion pregunto preguntar pidio pide solicito dijo dice menciono comento conto
        explico respondio respuesta sugirio recomendo recomendacion ofrecio dio quiere queria busca buscaba necesita
        saber ayuda consejo informacion indico confirmo hablo recibio llama""",
    ),
    "pt": (
        """a agora ao as com como da das de do dos e ela ele em esta foi lhe mais mas na nao no o os ou para por qual
        que se sem seu sobre sua tambem tem um uma usuario usuaria utilizador""",
        """assistente conversa perguntou pediu disse mencionou contou explicou respondeu sugeriu
        recomendou ofereceu deu quer queria procura precisa saber ajuda dica informou confirmou falou recebeu chama""",
    ),
    "fr": (
        """a au aussi aux avec avait ce cette comme comment d dans de des du elle en est et etait ete il l la le les
        leur lui maintenant mais n ne ou par pas plus pour qu que quel quelle qui s sa ses si son sont sur un une
        utilisateur utilisatrice""",
        """assistant conversation demande question dit mentionne indique explique repondu reponse propose
        suggere recommande conseil donne fourni veut voulait souhaite cherche besoin savoir aide information
        confirme parle recu idee appelle""",
    ),
    "de": (
        """aber als am an auch auf aus bei das dass dem den der des die ein eine einem einen einer er es fur hat
        hatte ihm ihr ihre ihren im in ist jetzt mit nach nicht ob oder sein seine seinen sich sie sind uber um und
        vom von war was wie wird wurde zu zum zur nutzer nutzerin benutzer benutzerin""",
        """assistent gesprach fragte frage gefragt bat bittet sagte erwahnte erzahlte erklarte
        antwortete schlug vor vorschlag empfahl empfehlung gab nannte teilte will wollte mochte sucht braucht wissen
        hilfe half tipp rat riet information bestatigte sprach erhielt heisst""",
    ),
    "it": (
        """a al alla anche che come con da dei del della di e era gli ha hanno i il in l la le lo ma nel non o ora
        per piu quale se si sono su sua sul suo un una utente""",
        """assistente conversazione chiesto chiede domanda detto menzionato spiegato risposto suggerito
        consiglio proposto dato fornito vuole voleva cerca bisogno sapere aiuto informazioni confermato parlato""",
    ),
    "ru": (
        """а был была было в во для его ее ей ему и из или к как какой ли на не но о об он она от по с со
        также теперь у что чтобы это пользователь пользователя пользователю""",
        """ассистент помощник разговор спросил спрашивает вопрос попросил просит сказал сообщил упомянул
        рассказал объяснил ответил предложил посоветовал порекомендовал дал хочет хотел ищет нужно узнать помощь
        помочь совет информация подтвердил получил зовут""",
    ),
}

# The same for Chinese, Japanese and Korean. Hiragana is mostly grammar.
UNSPACED_RETELLING = re.compile(
    "助手|助理|对话|對話|询问|詢問|咨询|提问|问题|請求|请求|要求|回答|回复|回覆|告知|告诉|表示|提到|提及|"
    "说明|解释|介绍|建议|建議|推荐|推薦|提供|给出|希望|想要|需要|了解|知道|帮助|帮忙|确认|讨论|信息|[问说]|"
    "アシスタント|会話|質問|依頼|説明|提案|相談|紹介|確認|情報|[尋伝述答勧聞]|"
    "(?:어시스턴트|질문|요청|설명|추천|제안|답변|물었|말했)\\w*"
)
UNSPACED_GRAMMAR = re.compile(
    "用户|用戶|使用者|关于|有关|相关|如何|是否|自己|一些|一个|以及|随后|然后|现在|目前|已经|可以|进行|因为|"
    "[的了是在我你他她它们吗呢吧啊和与也都就很这那个有么什并但为对把被将给从向其已想请等于]|"
    "ユーザー?|現在|[\u3041-\u309f]|(?:사용자|대해)\\w*"
)
