# The paper's whole study, 16 + 16 full-size models, on your own corpus:
#   mmnmt experiment --config experiments/paper --corpus.folder my-text --out run
# This is work for GPUs. docs/experiment.md shows how to spread the members over a cluster.
title: The paper's 16 + 16 study
model: paper
models_per_direction: 16
ensemble_sizes: [1, 2, 3, 4, 6, 8, 10, 13, 16]
length_ratio: 0.98
length_unit: subwords
corpus:
  source_lang: ja
  target_lang: en
  vocab_size: 20000
  max_length: 50
  train: [train.ja, train.en]
  dev: [dev.ja, dev.en]
  test: [test.ja, test.en]
