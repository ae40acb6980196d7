# Downloads the text, t5-base and t5-small (1.1 GB) once. With the text at hand, give --corpus.folder.
title: Raw Multi30k, English to German, from T5
model: [google-t5/t5-base, google-t5/t5-small]
r2l_model: [google-t5/t5-small, quick]
models_per_direction: 2
fit: {length_ratio: {target: null}} # each system is tuned anyway
fit_for:
  google-t5/t5-base: # a quarter of an epoch
    trainer: {max_epochs: 1, limit_train_batches: 0.25}
    model: {optimizer: {init_args: {rate: 0.0005}}}
  google-t5/t5-small: {trainer: {max_epochs: 1, limit_train_batches: 0.5}}
  quick: {trainer: {max_epochs: 5}}
beam_size: 5
fast: true
maximize: bleu # the members are far from equal, so every reranker needs its weights tuned
pool: false # the r2l members are too weak to propose
word_penalties: [0, 0.5, 1]
corpus:
  source_lang: en
  target_lang: de
  vocab_size: 8000
  credit: Multi30k (Elliott, Frank, Sima'an and Specia, 2016), test set 2016. For research use.
  train: [train.en, train.de]
  dev: [dev.en, dev.de]
  test: [test.en, test.de]
  downloads:
    train.en:
      url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/train.en.gz
      sha256: 460a15fbd157e34a7a9957ee388c1ca247fe47af3ef25fb50442af6c274e0fc6
      unpack: true
    train.de:
      url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/train.de.gz
      sha256: 2c2b73fd2b548fbcde3a875e0a78d6ee94d498bfdee6bd3eae3945779e9ddf72
      unpack: true
    dev.en:
      url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/val.en.gz
      sha256: 1f2a23d992769b5b3d209b0a10dd0b77c08cceb1f20dfb97ed0aafa49d107227
      unpack: true
    dev.de:
      url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/val.de.gz
      sha256: 660e09eb7e1da2f856ea13ee5ad3cf6d36b3d5b0b733c857e94c5747a3dfc660
      unpack: true
    test.en:
      url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/test_2016_flickr.en.gz
      sha256: 399a4382932c1aadd3ceb9bef1008d388a64c76d4ae4e9d4728c6f4301cac182
      unpack: true
    test.de:
      url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/test_2016_flickr.de.gz
      sha256: 4be6b5b3236b79c25475c6bb829800a7ce559e9ba7a1f6c2394fe4d40be46d16
      unpack: true
