# Downloads 4.6 MB once. With the files at hand, give --corpus.folder and nothing is fetched.
title: tanaka50k, Japanese to English
model: quick
models_per_direction: 4
student:
  translations: 3
  references: true
  fit: {trainer: {max_epochs: 6}}
corpus:
  source_lang: ja
  target_lang: en
  pretokenized: true
  vocab_size: 4000
  credit: >-
    Yusuke Oda's small_parallel_enja, drawn from the Tanaka Corpus (Yasuhito Tanaka and students, kept by
    Tatoeba, CC BY 2.0 FR).
  train: [train.ja, train.en]
  dev: [dev.ja, dev.en]
  test: [test.ja, test.en]
  downloads:
    train.ja:
      url: https://raw.githubusercontent.com/odashi/small_parallel_enja/312408a11c5fbcbc09443bebb18121f7efdcd61e/train.ja
      sha256: fc81a1434349ec98a449d7ae9cd2530057f689637684ecfed3501ea6a8a07ecc
    train.en:
      url: https://raw.githubusercontent.com/odashi/small_parallel_enja/312408a11c5fbcbc09443bebb18121f7efdcd61e/train.en
      sha256: 148b05dcd28638fe20ee84f2b1127001c80982be352007dda241fb759adadc76
    dev.ja:
      url: https://raw.githubusercontent.com/odashi/small_parallel_enja/312408a11c5fbcbc09443bebb18121f7efdcd61e/dev.ja
      sha256: cd534f56b8639dc130f86a365e5ec0aa70042000bdd740a622fbbf8b6be4acca
    dev.en:
      url: https://raw.githubusercontent.com/odashi/small_parallel_enja/312408a11c5fbcbc09443bebb18121f7efdcd61e/dev.en
      sha256: 04a2673449770657fd5e3b963cb856be3130923212b6db8ac7eaeef18f06c041
    test.ja:
      url: https://raw.githubusercontent.com/odashi/small_parallel_enja/312408a11c5fbcbc09443bebb18121f7efdcd61e/test.ja
      sha256: d37dc460a81b064e4106c8913eb11fa300da05cf3f58a7a5bbfec7e20947ddef
    test.en:
      url: https://raw.githubusercontent.com/odashi/small_parallel_enja/312408a11c5fbcbc09443bebb18121f7efdcd61e/test.en
      sha256: 45edb380749ec2b49cca7618fc5a7595fc9f791180672ba466b90c873a4aa8bf
