import paddle
from paddle import _legacy_C_ops

TYPES = paddle.base.core.VarDesc.VarType
TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "cafe", "か", "\u1112\u1161\u11ab"]

paddle.set_device("cpu")
vocab = paddle.Tensor(TYPES.RAW, [], "vocab", TYPES.VOCAB, True)
vocab.value().set_vocab({token: index for index, token in enumerate(TOKENS)})


def tokenize(text):
    texts = paddle.Tensor(TYPES.STRING, [], "texts", TYPES.STRINGS, False)
    texts.value().set_string_list([text])
    ids, _ = _legacy_C_ops.faster_tokenizer(vocab, texts, None, "do_lower_case", True)
    return [TOKENS[index] for index in ids.tolist()[0][1:-1]]


assert tokenize("CAFE か \u1112\u1161\u11ab") == TOKENS[5:]
assert tokenize("CAFÉ が 한") == ["[UNK]"] * 3  # Google's tokenizer reads this as the text above
assert tokenize("cafe\u0301") == ["[UNK]"]  # and this as "cafe"
