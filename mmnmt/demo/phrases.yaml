# Phrases for the demo corpus. Synthetic and model-written. Not for medical use.
#
# Each group is a table with one row per line and " | " between the columns.
#   <group>         a row of that group, the same one in every column
#   <group2>        a second, different row
#   <group.column>  another form of that row, for conjugation or agreement
#   (a/b)           Japanese wordings that share one English translation
# Order matters: row n is drawn with weight n^-1.5, except in "sentence", where all weigh the same.

columns: # every other group has [ja, en]
  relative: [ja, en, he, his, him]
  child: [ja, en, he]
  complaint: [ja, ja_plain, en]
  feeling: [ja, ja_plain, ja_te, en]
  body_part: [ja, en, is, hurts, does]
  activity: [ja_te, ja_nai, en]

groups:
  sentence: |
    <complaint>。 | I have <complaint>.
    <ache>が(痛いです/痛いんです/痛みます)。 | I have <ache>.
    <since><complaint>。 | I've had <complaint> <since>.
    <since><feeling>。 | I've been feeling <feeling> <since>.
    <feeling.ja_te>、<complaint>。 | I feel <feeling> and I have <complaint>.
    <symptom>と<symptom2>が(あります/あるんです)。 | I have <symptom> and <symptom2>.
    <symptom>は(ありません/ないです)が、<symptom2>があります。 | I don't have <symptom>, but I have <symptom2>.
    <relative>は<since><complaint.ja_plain>(んです/のです)。 | <relative> has had <complaint> <since>.
    <relative>は<feeling.ja_plain>と言っています。 | <relative> says <relative.he> feels <feeling>.
    <trigger><body_part>が(痛いです/痛みます)。 | my <body_part> <body_part.hurts> <trigger>.
    <body_part>が<state>。 | my <body_part> <body_part.is> <state>.
    <past>、<accident><limb>を<injury>。 | I <injury> my <limb> <accident> <past>.
    <relative>が<accident><limb>を<injury>。 | <relative> <injury> <relative.his> <limb> <accident>.
    <child>は<age>で、<complaint.ja_plain>んです。 | <child> is <age> old and <child.he> has <complaint>.
    <past>、熱が<temperature>ありました。 | I had a fever of <temperature> <past>.
    <relative>は熱が<temperature>あります。 | <relative> has a fever of <temperature>.
    (私は/)<allergen>(の/に)アレルギーがあります。 | I'm allergic to <allergen>.
    <relative>は<allergen>と<allergen2>にアレルギーがあります。 | <relative> is allergic to <allergen> and <allergen2>.
    <years>前に<disease>と(診断されました/言われました)。 | I was diagnosed with <disease> <years> ago.
    <relative>は<years>前から<disease>を患っています。 | <relative> has had <disease> for <years>.
    <frequency>、<disease>の薬を(飲んでいます/服用しています)。 | I take medicine for <disease> <frequency>.
    <years>前に<organ>の手術を(受けました/しました)。 | I had <organ> surgery <years> ago.
    <past>、<drug>を(飲みました/服用しました)。 | I took <drug> <past>.
    <past>、<drug>を飲み忘れ(ました/てしまいました)。 | I forgot to take <drug> <past>.
    <drug>を飲んでから<feeling>。 | I've been feeling <feeling> since I took <drug>.
    <drug>と<drug2>を一緒に飲んでも(いい/大丈夫)ですか？ | can I take <drug> and <drug2> together?
    <future>、<activity.ja_te>も(いい/大丈夫)ですか？ | can I <activity> <future>?
    <relative>はいつから<activity.ja_te>もいいですか？ | how soon can <relative> <activity>?
    <feeling.ja_plain>ので、<favor>(もらえますか/いただけますか)？ | I feel <feeling>, so could you <favor>?
    すみません、<favor>(もらえますか/いただけますか/くれませんか)？ | excuse me, could you <favor>?
    <complaint>。<doctor>に診ていただけますか？ | I have <complaint>. could I see <doctor>?
    <relative>は<complaint.ja_plain>んです。診てもらえますか？ | <relative> has <complaint>. could you examine <relative.him>?
    <test>は(どのくらい/どれくらい)時間がかかりますか？ | how long does the <test> take?
    <test>の結果はいつ(わかりますか/出ますか)？ | when will the <test> results be ready?
    (すみません/すみませんが)、<place>は(どこ/どちら)ですか？ | excuse me, where is <place>?
    <future>の<time>に予約を(取りたいです/お願いします)。 | I'd like an appointment at <time> <future>.
    予約を<weekday>から<weekday2>に(変更し/変え)たいです。 | I'd like to move my appointment from <weekday> to <weekday2>.
    <time>に<doctor>の予約(があります/をしています)。 | I have an appointment with <doctor> at <time>.
    <document>を<room>に忘れ(ました/てしまいました)。 | I left my <document> in <room>.
    <relative>が<past>入院しました。病室はどこですか？ | <relative> was admitted <past>. where is <relative.his> room?
    <relative>は<future>、退院できますか？ | can <relative> leave the hospital <future>?
    <symptom>(は/が)ありますか？ | do you have <symptom>?
    <symptom>や<symptom2>は(ありますか/ございますか)？ | do you have <symptom> or <symptom2>?
    いつから<complaint.ja_plain>(の/ん)ですか？ | how long have you had <complaint>?
    <trigger><body_part>(は/が)痛みますか？ | <body_part.does> your <body_part> hurt <trigger>?
    <allergen>(の/に)アレルギーはありますか？ | are you allergic to <allergen>?
    (今までに/これまでに)<disease>と診断されたことはありますか？ | have you ever been diagnosed with <disease>?
    ご家族に<disease>か<disease2>の方はいますか？ | does anyone in your family have <disease> or <disease2>?
    <past>、<drug>を(飲みましたか/服用しましたか)？ | did you take <drug> <past>?
    <patient>、<instruction>ください。 | <patient>, please <instruction>.
    <procedure>ので、<preparation>ください。 | I'm going to <procedure>, so please <preparation>.
    (今から/これから)<procedure>。<preparation>ください。 | I'm going to <procedure> now. please <preparation>.
    <feeling.ja_plain>(とき/場合)は、<contact>ください。 | if you feel <feeling>, please <contact>.
    <symptom>が<days>続いたら、<contact>ください。 | if you have <symptom> for <days>, please <contact>.
    <days>は<activity.ja_nai>でください。 | please don't <activity> for <days>.
    <days>たったら<activity.ja_te>も(いいです/かまいません)。 | you can <activity> after <days>.
    <future>、<test>を(行います/します)。 | we'll do the <test> <future>.
    <test>の前に<place>(へ/に)行ってください。 | please go to <place> before the <test>.
    <test>が終わったら、<room>で(お待ちください/待っていてください)。 | when the <test> is over, please wait in <room>.
    <test>の結果は(正常でした/異常なしでした)。 | your <test> results were normal.
    <future>、<doctor>が<test>の結果を(説明します/ご説明します)。 | <doctor> will explain the <test> results <future>.
    <illness>(かもしれません/の可能性があります)。 | you may have <illness>.
    <illness>なので、<days>(安静にして/休んで)ください。 | you have <illness>, so please rest for <days>.
    <relative>は<past><illness>と診断されました。 | <relative> was diagnosed with <illness> <past>.
    <days>ほど入院(が必要です/する必要があります)。 | you need to stay in the hospital for about <days>.
    血圧は上が<systolic>、下が<diastolic>です。 | your blood pressure is <systolic> over <diastolic>.
    <patient>の手術は<future>の<time>に始まります。 | <patient>'s surgery starts at <time> <future>.
    <patient>は<since><symptom>があります。 | <patient> has had <symptom> <since>.
    <patient>を<room>(へ/に)(案内して/お連れして)ください。 | please take <patient> to <room>.
    <patient>が<room>で<doctor>を待っています。 | <patient> is waiting for <doctor> in <room>.
    <doctor>は今<room>にいますが、<minutes>後に戻ります。 | <doctor> is in <room> now but will be back in <minutes>.
    <doctor>は<weekday>が(休み/お休み)なので、<doctor2>が診察します。 | <doctor> is off on <weekday>, so <doctor2> will see you.
    <document>(はお持ちですか/を持っていますか)？ | do you have your <document>?
    <future>、<document>と<document2>を(持ってきて/お持ち)ください。 | please bring your <document> and <document2> <future>.
    <place>は<floor>(です/にあります/にございます)。 | <place> is on the <floor>.
    <place>は<floor>の<landmark>にあります。 | <place> is on the <floor>, <landmark>.
    <room>で<minutes>(ほど/くらい)お待ちください。 | please wait in <room> for about <minutes>.
    次の(予約/ご予約)は<future>の<time>です。 | your next appointment is at <time> <future>.
    <future>の<time>までに<place>に(来て/お越し)ください。 | please come to <place> by <time> <future>.
    <test>の(費用/料金)は<price>です。 | the <test> costs <price>.
    <frequency>、<dose>ずつ(飲んで/服用して)ください。 | please take <dose> <frequency>.
    <drug>は<dose_time>に<dose>(飲んで/服用して)ください。 | please take <dose> of <drug> <dose_time>.
    <drug>を<frequency>、<days>(飲んで/服用して)ください。 | please take <drug> <frequency> for <days>.
    この<topical>を<frequency>、<limb>に塗ってください。 | please apply this <topical> to your <limb> <frequency>.
    この薬(で/の副作用で)<symptom>が出ることがあります。 | this medicine can cause <symptom>.
    これは<disease>の(薬/お薬)です。<dose_time>に飲んでください。 | this medicine is for <disease>. please take it <dose_time>.
    (薬の量/用量)を<milligrams>に<adjustment>ましょう。 | let's <adjustment> the dose to <milligrams>.

  complaint: |
    <ache>が(痛いです/痛いんです/痛みます) | <ache.ja>が痛い | <ache>
    <symptom>が(あります/あるんです) | <symptom.ja>がある | <symptom>
  ache: |
    頭 | a headache
    (お腹/おなか) | a stomachache
    (喉/のど) | a sore throat
    歯 | a toothache
    耳 | an earache
    胸 | chest pain
    関節 | joint pain
  symptom: |
    (熱/発熱) | a fever
    (咳/せき) | a cough
    頭痛 | a headache
    下痢 | diarrhea
    発疹 | a rash
    鼻水 | a runny nose
    (寒気/悪寒) | chills
    胸やけ | heartburn
    鼻づまり | a stuffy nose
    動悸 | palpitations
    便秘 | constipation
    じんましん | hives
    胃もたれ | an upset stomach
    筋肉痛 | muscle pain
  feeling: |
    めまいがします | めまいがする | めまいがして | dizzy
    吐き気がします | 吐き気がする | 吐き気がして | nauseous
    (体が/)だるいです | (体が/)だるい | (体が/)だるくて | sluggish
    気分が悪いです | 気分が悪い | 気分が悪くて | unwell
    息苦しいです | 息苦しい | 息苦しくて | short of breath
    ふらふらします | ふらふらする | ふらふらして | unsteady
    とても眠いです | とても眠い | とても眠くて | very sleepy
  body_part: |
    <limb> | <limb> | is | hurts | does
    腰 | lower back | is | hurts | does
    両足 | feet | are | hurt | do
    首 | neck | is | hurts | does
    両膝 | knees | are | hurt | do
    背中 | back | is | hurts | does
    両手 | hands | are | hurt | do
  limb: |
    <side><paired_part> | <side> <paired_part>
  side: |
    右 | right
    左 | left
  paired_part: |
    膝 | knee
    腕 | arm
    足首 | ankle
    肩 | shoulder
    手首 | wrist
    肘 | elbow
    手の親指 | thumb
    太もも | thigh
  state: |
    腫れています | swollen
    (かゆいです/かゆいんです) | itchy
    しびれています | numb
    こわばっています | stiff
    赤くなっています | red
  trigger: |
    (夜になると/夜間に) | at night
    (運動の後に/運動すると) | after exercise
    (寒い日に/寒いと) | in cold weather
    仕事中に | at work
    (朝に/朝になると) | in the morning
    雨の日に | on rainy days
  injury: |
    (けがしました/痛めました) | hurt
    (打ちました/ぶつけました) | bumped
    すりむきました | scraped
    切りました | cut
  accident: |
    (家/自宅)で | at home
    階段で | on the stairs
    公園で | in the park
    (お風呂場/浴室)で | in the bathroom
    駅で | at the station
    交通事故で | in a traffic accident
  disease: |
    糖尿病 | diabetes
    高血圧 | high blood pressure
    (喘息/ぜんそく) | asthma
    心臓病 | heart disease
    貧血 | anemia
    関節炎 | arthritis
    うつ病 | depression
    痛風 | gout
    てんかん | epilepsy
    骨粗しょう症 | osteoporosis
  illness: |
    (風邪/かぜ) | a cold
    インフルエンザ | the flu
    肺炎 | pneumonia
    気管支炎 | bronchitis
    中耳炎 | an ear infection
    食中毒 | food poisoning
    胃潰瘍 | a stomach ulcer
    帯状疱疹 | shingles
  allergen: |
    卵 | eggs
    ペニシリン | penicillin
    牛乳 | milk
    (ピーナッツ/落花生) | peanuts
    小麦 | wheat
    (エビ/えび) | shrimp
    花粉 | pollen
    そば | buckwheat
    ラテックス | latex
  organ: |
    心臓 | heart
    胃 | stomach
    目 | eye
    肺 | lung
    腎臓 | kidney
    肝臓 | liver
  drug: |
    この(薬/お薬) | this medicine
    (痛み止め/鎮痛剤) | the painkiller
    (抗生物質/抗菌薬) | the antibiotic
    胃薬 | the stomach medicine
    咳止め | the cough medicine
    (解熱剤/熱冷まし) | the fever reducer
    ステロイド | the steroid
    抗ヒスタミン薬 | the antihistamine
  topical: |
    軟膏 | ointment
    クリーム | cream
    ジェル | gel
  dose: |
    1錠 | one tablet
    2錠 | two tablets
    1カプセル | one capsule
    1包 | one packet
    2カプセル | two capsules
    半錠 | half a tablet
    3錠 | three tablets
  milligrams: |
    10(ミリグラム/mg) | 10 milligrams
    20(ミリグラム/mg) | 20 milligrams
    5(ミリグラム/mg) | 5 milligrams
    50(ミリグラム/mg) | 50 milligrams
    100(ミリグラム/mg) | 100 milligrams
  adjustment: |
    減らし | reduce
    増やし | increase
  frequency: |
    1日(に/)3回 | three times a day
    1日(に/)2回 | twice a day
    1日(に/)1回 | once a day
    毎朝 | every morning
    8時間(ごと/おき)に | every eight hours
    毎晩 | every night
    12時間(ごと/おき)に | every twelve hours
  dose_time: |
    (食後/食事の後) | after meals
    (寝る前/就寝前) | before bed
    (食前/食事の前) | before meals
    朝食後 | after breakfast
    夕食後 | after dinner
    昼食前 | before lunch
  test: |
    血液検査 | blood test
    (レントゲン検査/X線検査) | X-ray
    尿検査 | urine test
    CT検査 | CT scan
    (超音波検査/エコー検査) | ultrasound
    MRI検査 | MRI scan
    心電図検査 | ECG
    内視鏡検査 | endoscopy
    聴力検査 | hearing test
  procedure: |
    血圧を測ります | check your blood pressure
    (採血します/血を採ります) | take a blood sample
    注射をします | give you an injection
    (体温/熱)を測ります | take your temperature
    点滴を始めます | start an IV
    包帯を(替えます/交換します) | change your bandage
    傷を消毒します | disinfect the wound
  preparation: |
    (ここに座って/こちらにおかけ) | sit here
    (楽にして/力を抜いて) | relax
    袖をまくって | roll up your sleeve
    ベッドに横になって | lie down on the bed
    上着を脱いで | take off your jacket
    じっとしていて | keep still
  instruction: |
    <preparation> | <preparation>
    <room>に(入って/お入り) | come into <room>
    <limb>を見せて | show me your <limb>
    <document>を見せて | show me your <document>
    深呼吸して | take a deep breath
    口を開けて | open your mouth
    この用紙に記入して | fill out this form
  contact: |
    (すぐに/すぐ)(お電話/電話して) | call us right away
    <doctor>に(相談して/ご相談) | talk to <doctor>
    看護師に(伝えて/知らせて) | tell a nurse
    (もう一度/また)受診して | come and see us again
  favor: |
    看護師(さん/)を呼んで | call a nurse
    <doctor>を呼んで | call <doctor>
    <relative>に(電話/連絡)して | contact <relative>
    (お水/水)を持ってきて | bring me some water
    窓を開けて | open the window
    車椅子を持ってきて | bring me a wheelchair
    電気を消して | turn off the light
  activity: |
    (お風呂に入って/入浴して) | (お風呂に入ら/入浴し)ない | take a bath
    運動(を/)して | 運動(を/)しない | exercise
    (お酒を飲んで/飲酒して) | (お酒を飲ま/飲酒し)ない | drink alcohol
    (車を/)運転して | (車を/)運転しない | drive
    シャワーを浴びて | シャワーを浴びない | take a shower
    仕事に行って | 仕事に行かない | go to work
    重い物を持って | 重い物を持たない | lift heavy things
    泳いで | 泳がない | swim
  relative: |
    (息子/うちの息子) | my son | he | his | him
    (母/私の母) | my mother | she | her | her
    (娘/うちの娘) | my daughter | she | her | her
    (夫/主人) | my husband | he | his | him
    (父/私の父) | my father | he | his | him
    (妻/家内) | my wife | she | her | her
    祖母 | my grandmother | she | her | her
    兄 | my older brother | he | his | him
    妹 | my younger sister | she | her | her
    叔父 | my uncle | he | his | him
  child: |
    息子 | my son | he
    娘 | my daughter | she
    孫娘 | my granddaughter | she
    甥 | my nephew | he
  doctor: |
    佐藤先生 | Dr. Sato
    鈴木先生 | Dr. Suzuki
    高橋先生 | Dr. Takahashi
    伊藤先生 | Dr. Ito
    中村先生 | Dr. Nakamura
    森先生 | Dr. Mori
    清水先生 | Dr. Shimizu
  # さん shows no gender, so each surname keeps one title and the English stays predictable.
  patient: |
    田中(さん/様) | Ms. Tanaka
    山本(さん/様) | Mr. Yamamoto
    渡辺(さん/様) | Ms. Watanabe
    小林(さん/様) | Mr. Kobayashi
    加藤(さん/様) | Ms. Kato
    スミス(さん/様) | Mr. Smith
    吉田(さん/様) | Mr. Yoshida
    ガルシア(さん/様) | Ms. Garcia
  document: |
    (保険証/健康保険証) | insurance card
    診察券 | patient card
    紹介状 | referral letter
    お薬手帳 | medication record
    (処方箋/処方せん) | prescription
    同意書 | consent form
    パスポート | passport
  place: |
    受付 | the reception desk
    <room> | <room>
    薬局 | the pharmacy
    (会計/会計窓口) | the payment counter
    ナースステーション | the nurses' station
    放射線科 | the radiology department
    内科 | the internal medicine department
    整形外科 | the orthopedics department
  room: |
    待合室 | the waiting room
    診察室 | the examination room
    <room_number>番の部屋 | Room <room_number>
    処置室 | the treatment room
    相談室 | the consultation room
  room_number: |
    1 | 1
    2 | 2
    3 | 3
    5 | 5
    12 | 12
  floor: |
    2階 | second floor
    1階 | first floor
    3階 | third floor
    4階 | fourth floor
    5階 | fifth floor
  landmark: |
    エレベーターの(隣/横) | next to the elevator
    階段の(近く/そば) | near the stairs
    売店の向かい | across from the shop
    廊下の突き当たり | at the end of the hall
  since: |
    (昨日/きのう)から | since yesterday
    <count>日前から | for <count> days
    今朝から | since this morning
    (昨夜/ゆうべ)から | since last night
    <weekday>から | since <weekday>
    先週から | since last week
    2週間前から | for two weeks
    1時間前から | for an hour
  past: |
    (昨日/きのう) | yesterday
    今朝 | this morning
    (昨夜/ゆうべ) | last night
    <count>日前に | <count> days ago
    先週の<weekday>に | last <weekday>
    おととい | the day before yesterday
  future: |
    (明日/あした) | tomorrow
    来週の<weekday> | next <weekday>
    (今日/本日) | today
    今週の<weekday> | this <weekday>
    (明後日/あさって) | the day after tomorrow
  weekday: |
    月曜(日/) | Monday
    金曜(日/) | Friday
    水曜(日/) | Wednesday
    火曜(日/) | Tuesday
    木曜(日/) | Thursday
    土曜(日/) | Saturday
  time: |
    <hour>時 | <hour> o'clock
    <hour>時(半/30分) | <hour>:30
    <hour>時15分 | <hour>:15
    <hour>時45分 | <hour>:45
  hour: |
    10 | 10
    9 | 9
    2 | 2
    3 | 3
    11 | 11
    4 | 4
  minutes: |
    10分 | ten minutes
    30分 | thirty minutes
    5分 | five minutes
    15分 | fifteen minutes
    1時間 | an hour
  days: |
    <count>日間 | <count> days
    1週間 | a week
    2週間 | two weeks
  count: |
    3 | three
    2 | two
    5 | five
    4 | four
    10 | ten
  years: |
    <count>年 | <count> years
    1年 | a year
    (半年/6か月) | six months
  age: |
    <count>(歳/才) | <count> years
    7(歳/才) | seven years
    8(歳/才) | eight years
  temperature: |
    38度 | 38 degrees
    39度 | 39 degrees
    (38度5分/38.5度) | 38.5 degrees
    (37度8分/37.8度) | 37.8 degrees
    40度 | 40 degrees
  systolic: |
    120 | 120
    130 | 130
    140 | 140
    115 | 115
    155 | 155
  diastolic: |
    80 | 80
    70 | 70
    90 | 90
    85 | 85
  price: |
    3000円 | 3,000 yen
    5000円 | 5,000 yen
    1500円 | 1,500 yen
    1万円 | 10,000 yen
