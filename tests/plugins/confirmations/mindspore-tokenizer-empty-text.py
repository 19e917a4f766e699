from mindspore.dataset import text

vocab = text.Vocab.from_list(["[PAD]", "[UNK]", "cat"])
assert text.BertTokenizer(vocab)("  cat  ").tolist() == ["cat"]  # beside a word, spaces give no token
for nothing in ("", "  "):
    tokens = text.BertTokenizer(vocab)(nothing)
    assert tokens.tolist() == [""]
    assert text.Lookup(vocab, "[UNK]")(tokens).tolist() == [1]
