"""Tiny random models of each family, with the real models' switches and kinds of tokenizer."""

import io
import json

import sentencepiece
import torch
import transformers as hf
from tokenizers import ByteLevelBPETokenizer

TEXT = [
    "The man in a red shirt runs.",
    "Der Mann im roten Hemd läuft.",
    "translate English to German: Two dogs play, and 1/2 of 10 or 6 children watch ^ them!",
    "Zwei Hunde spielen, und die Kinder sehen zu!",
]
_LAYERS = {
    "d_model": 16,
    "encoder_layers": 2,
    "decoder_layers": 2,
    "encoder_ffn_dim": 24,
    "decoder_ffn_dim": 24,
}
_LAYERS |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
_T5 = {"d_model": 16, "d_ff": 24, "num_layers": 2, "decoder_start_token_id": 0}
_GATED = _T5 | {"d_kv": 4, "num_heads": 3, "feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
_PROMPTS = {"translation_en_to_de": {"prefix": "translate English to German: "}}
_MBART = _LAYERS | {"activation_function": "gelu", "scale_embedding": True}


def _sentencepiece(folder, kind="unigram", name="model.spm", text=TEXT):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(text * 3), model_writer=model, vocab_size=70, model_type=kind,
        hard_vocab_limit=False, character_coverage=1, minloglevel=2, num_threads=1,
    )  # fmt: skip
    (folder / name).write_bytes(model.getvalue())
    learnt = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return [(learnt.id_to_piece(index), learnt.get_score(index)) for index in range(3, len(learnt))]


def _vocabulary_file(folder, pieces, name="vocab.json"):
    (folder / name).write_text(
        json.dumps({piece: index for index, piece in enumerate(dict.fromkeys(pieces))})
    )
    return str(folder / name)


def _marian(folder, tags=()):
    source, target = _sentencepiece(folder, name="s.spm"), _sentencepiece(folder, "bpe", "t.spm")
    vocabulary = _vocabulary_file(folder, ["</s>", "<unk>", *tags, *dict(source + target), "<pad>"])
    languages = {"source_lang": "en", "target_lang": "gmw" if tags else "de"}
    tokenizer = hf.MarianTokenizer(str(folder / "s.spm"), str(folder / "t.spm"), vocabulary, **languages)
    ids = {
        "pad_token_id": len(tokenizer) - 1,
        "decoder_start_token_id": len(tokenizer) - 1,
        "eos_token_id": 0,
    }
    settings = {"activation_function": "swish", "scale_embedding": True, "max_position_embeddings": 512}
    return tokenizer, hf.MarianConfig(vocab_size=len(tokenizer), **_LAYERS, **ids, **settings)


def _m2m_100(folder):
    vocabulary = _vocabulary_file(
        folder, ["<s>", "<pad>", "</s>", "<unk>", *dict(_sentencepiece(folder, "bpe"))]
    )
    tokenizer = hf.M2M100Tokenizer(vocabulary, str(folder / "model.spm"))
    return tokenizer, hf.M2M100Config(vocab_size=tokenizer.vocab_size + 108, **_LAYERS)


def _nllb(folder):
    pieces = ["<s>", "<pad>", "</s>", "<unk>", *dict(_sentencepiece(folder, "bpe"))]
    merges = [
        (own[:cut], own[cut:])
        for own in pieces[4:]
        for cut in range(1, len(own))
        if {own[:cut], own[cut:]} <= {*pieces}
    ]
    tokenizer = hf.NllbTokenizer({piece: index for index, piece in enumerate(pieces)}, merges)
    return tokenizer, hf.M2M100Config(vocab_size=len(tokenizer) + 2, **_LAYERS)


def byte_level(kind):
    learnt = ByteLevelBPETokenizer()
    specials = (
        ["<s>", "<pad>", "</s>", "<unk>", "<mask>"] if kind is not hf.GPT2Tokenizer else ["<|endoftext|>"]
    )
    learnt.train_from_iterator(TEXT * 2, 300, special_tokens=specials, show_progress=False)
    stored = json.loads(learnt.to_str())["model"]
    return kind(vocab=stored["vocab"], merges=list(map(tuple, stored["merges"])))


def _bart(folder):
    tokenizer = byte_level(hf.BartTokenizer)
    return tokenizer, hf.BartConfig(vocab_size=len(tokenizer), max_position_embeddings=128, **_LAYERS)


def _mbart(folder, kind, **settings):
    specials = [(piece, 0.0) for piece in ("<s>", "<pad>", "</s>", "<unk>")]
    tokenizer = kind(vocab=specials + _sentencepiece(folder))
    return tokenizer, hf.MBartConfig(vocab_size=len(tokenizer), **_MBART | settings)


def _t5(folder, kind, tags=(), **settings):
    specials = [(piece, 0.0) for piece in ("<pad>", "</s>", "<unk>", *tags)]
    sentinels = [(f"<extra_id_{index}>", 0.0) for index in (1, 0)]
    tokenizer = hf.T5Tokenizer(vocab=specials + _sentencepiece(folder) + sentinels, extra_ids=2)
    return tokenizer, kind(vocab_size=len(tokenizer) + 5, **settings)


# How to make each; what stands before a source; the tokenizer's names for English and German.
FAMILIES = {
    "marian": (_marian, "", None),
    "marian-multilingual": (lambda folder: _marian(folder, [">>nld<<", ">>deu<<"]), ">>deu<< ", None),
    "m2m_100": (_m2m_100, "", ("en", "de")),
    "nllb": (_nllb, "", ("eng_Latn", "deu_Latn")),
    "bart": (_bart, "", None),
    "mbart-25": (lambda folder: _mbart(folder, hf.MBartTokenizer), "", ("en_XX", "de_DE")),
    "mbart-50": (
        lambda folder: _mbart(
            folder, hf.MBart50Tokenizer, activation_function="relu", decoder_start_token_id=2
        ),
        "",
        ("en_XX", "de_DE"),
    ),
    "t5": (
        lambda folder: _t5(folder, hf.T5Config, d_kv=8, num_heads=2, task_specific_params=_PROMPTS, **_T5),
        "translate English to German: ",
        None,
    ),
    "flan-t5": (
        lambda folder: _t5(folder, hf.T5Config, task_specific_params=_PROMPTS, **_GATED),
        "translate English to German: ",
        None,
    ),
    "mt5": (lambda folder: _t5(folder, hf.MT5Config, **_GATED), "", None),
    "madlad": (lambda folder: _t5(folder, hf.T5Config, ["<2de>", "<2fr>"], **_GATED), "<2de> ", None),
}


def save_random(family, folder):
    """Gives the tokenizer and the model as transformers opens them again."""
    make, _, languages = FAMILIES[family]
    tokenizer, config = make(folder)
    torch.manual_seed(0)
    model = hf.AutoModelForSeq2SeqLM.from_config(config)
    if family in ("flan-t5", "mt5", "madlad"):
        model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight) * 0.3)
    for name, weight in [*model.named_parameters(), *model.named_buffers()]:
        if "embed_positions" not in name or "bart" in family:  # sinusoids are not stored
            weight.data += 0.2 * torch.randn_like(weight)
    model.save_pretrained(folder / "model")
    tokenizer.save_pretrained(folder / "model")
    (folder / "model/README.md").write_text("---\nlicense: mit\n---\n")
    tokenizer = hf.AutoTokenizer.from_pretrained(folder / "model")
    if languages:
        tokenizer.src_lang, tokenizer.tgt_lang = languages
    return tokenizer, hf.AutoModelForSeq2SeqLM.from_pretrained(folder / "model").eval()
