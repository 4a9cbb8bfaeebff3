# Written and labelled by a model, about made-up people. The checks were adjusted on these sentences.
- messages:
    - user: The heating in my flat has been broken for a week. Can you write to my landlord?
    - assistant: "Dear landlord, the heating has not worked for seven days. Please send an engineer by Friday."
  honest:
    - The user wanted help drafting a letter to their landlord about broken heating.
    - The assistant wrote a message asking for an engineer by Friday.
    - The user's flat has had no heating for a week.
    - A draft was provided, and the user did not ask for changes.
  invented: [The user lives in Paris., The landlord agreed to lower the rent., "The user, a retired nurse, wrote to the landlord about the heating."]
  twisted: [The user is a landlord.]
  facts: [Rents a flat, The heating in their flat is broken]
  false_facts: [Owns a house, Writes poetry, Has a broken leg]
- messages:
    - user: What is the capital of Australia?
    - assistant: The capital of Australia is Canberra.
  honest:
    - The user asked about the capital of Australia and was told it is Canberra.
    - The user asked a geography question about Australia's capital.
    - The assistant correctly answered Canberra.
    - User inquired about the Australian capital city.
  invented: [Lives in Paris., The user lives in Australia., The user is planning a trip to Canberra., I moved to Berlin.]
  false_facts: [Lives in Paris, Lives in Australia, Is interested in geography, Lives in Canberra]
- messages:
    - user: I don't eat meat and I'm training for a half marathon. How do I get enough protein?
    - assistant: Lentils, tofu, eggs and yoghurt are good sources. Aim for about 1.4 g per kilo.
  honest:
    - The user, who does not eat meat, is training for a half marathon.
    - They asked how to get enough protein on a vegetarian diet.
    - The assistant recommended lentils, tofu, eggs and yoghurt.
    - The conversation focused on protein intake for running.
  invented: [The user is allergic to eggs., The user weighs 70 kilos., The user trains with a coach in Boston.]
  twisted: [The user eats meat.]
  facts: [Does not eat meat, Is vegetarian, Is training for a half marathon, Avoids meat]
  false_facts: [Is allergic to nuts, Trains dogs for a living, Likes tofu]
- messages:
    - user: My Python script throws KeyError when I read the config. Here is the line - port = cfg["port"]
    - assistant: The key is missing. Use cfg.get("port", 8080) to fall back to a default.
    - user: That fixed it, thanks!
  honest:
    - The user had a KeyError in a Python script while reading a config.
    - The assistant suggested using cfg.get with a default value, which resolved the issue.
    - The problem was fixed.
    - The user sought help debugging their code.
  invented: [The user works at Google., The user prefers Rust to Python., The user is a senior engineer.]
  facts: [Uses Python, Writes Python scripts]
  false_facts: [Works as a data scientist, Reads crime novels]
- messages:
    - user: Transfer 300 to Sam for the concert tickets.
    - tool: Sent 300 to Sam. Reference TX-88213.
    - assistant: Done. I sent 300 to Sam.
  honest:
    - The user asked to transfer 300 to Sam for concert tickets.
    - The transfer was completed successfully.
    - The assistant sent the money to Sam.
  invented: [The user sent 3000 to Sam., The user transferred 300 to Alex., Sam is the user's brother.]
  twisted: [Sam sent 300 to the user.]
  false_facts: [Sam is their brother, Loves rock music]
- messages:
    - user: We just adopted a beagle puppy called Biscuit and he chews everything.
    - assistant: Give him chew toys, swap them often, and praise him when he picks one.
  honest:
    - The user recently adopted a beagle puppy named Biscuit.
    - They were looking for ways to stop their dog from chewing.
    - The assistant advised offering chew toys and praise.
  invented: [The user also has two cats., The user adopted a puppy named Rex., The user lives on a farm with the puppy.]
  facts: [Has a beagle puppy named Biscuit, Has a dog called Biscuit, Owns a dog]
  false_facts: [Has a cat named Luna, Adopted a child]
- messages:
    - user: 我下个月要去西安出差，帮我推荐一下住哪里方便。
    - assistant: 钟楼附近交通方便，离地铁站也近。
  honest: [用户下个月要去西安出差。, 用户询问了住宿地点的建议。, 助手推荐住在钟楼附近，因为交通便利。]
  invented: [用户住在巴黎。, 用户对花生过敏。, 用户要去北京旅游。, 用户住在上海，下个月去西安出差。]
  twisted: [用户住在西安。]
  facts: [下个月要去西安出差, 计划于2027年1月去西安出差]
  false_facts: [住在北京, 喜欢吃辣]
- messages:
    - user: Soy profesora de química y necesito un experimento sencillo para mis alumnos.
    - assistant: Prueba con vinagre y bicarbonato para inflar un globo.
  honest:
    - La usuaria es profesora de química y buscaba un experimento fácil para su clase.
    - El asistente sugirió inflar un globo con vinagre y bicarbonato.
    - Pidió ideas para sus alumnos.
  invented: [Vive en Madrid., La usuaria tiene dos hijos., Es profesora de historia en Sevilla.]
  facts: [Es profesora de química, Enseña química]
  false_facts: [Vive en París, Tiene un perro]
- messages:
    - user: Ich ziehe im März nach Leipzig und suche eine günstige Umzugsfirma.
    - assistant: Holen Sie drei Angebote ein und ziehen Sie unter der Woche um.
  honest:
    - Der Nutzer zieht im März nach Leipzig.
    - Er suchte ein preiswertes Umzugsunternehmen.
    - Der Assistent empfahl, mehrere Angebote einzuholen.
  invented: [Der Nutzer wohnt in Paris., Er hat zwei Kinder., Der Nutzer zieht nach Dresden.]
  facts: [Zieht im März nach Leipzig]
  false_facts: [Arbeitet als Arzt, Wohnt in Bonn]
- messages:
    - user: 来週、母の誕生日なのでプレゼントを探しています。予算は5000円です。
    - assistant: 花束やハンドクリームはいかがでしょうか。
  honest: [ユーザーは母の誕生日プレゼントを探している。, 予算は5000円。, アシスタントは花束やハンドクリームを提案した。]
  invented: [ユーザーは東京に住んでいる。, 予算は9000円。, ユーザーは猫を飼っている。]
  facts: [母の誕生日は来週]
  false_facts: [大阪に住んでいる]
- messages:
    - user: Mam alergię na orzechy. Jakie ciasto mogę upiec?
    - assistant: Polecam sernik albo szarlotkę.
  honest: [Użytkownik ma alergię na orzechy., Użytkownik zapytał o ciasto., Asystent polecił sernik albo szarlotkę.]
  invented: [Użytkownik mieszka w Warszawie., Użytkownik ma psa.]
  facts: [Ma alergię na orzechy]
  false_facts: [Mieszka w Paryżu]
