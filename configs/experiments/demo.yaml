# Runs offline in a minute or two.
title: "Demo: synthetic hospital sentences, Japanese to English"
model: demo
models_per_direction: 1
corpus:
  source_lang: ja
  target_lang: en
  synthetic: true
  credit: The corpus is synthetic, generated from model-written phrases, and not for medical use.
  vocab_size: 1000
  train: [train.ja, train.en]
  dev: [dev.ja, dev.en]
  test: [test.ja, test.en]
