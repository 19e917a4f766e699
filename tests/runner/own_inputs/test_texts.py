"""--texts, as people save it."""

import pytest

from tensorparity import UsageError
from tensorparity._workloads.readers.columns import Columns
from tensorparity._workloads.readers.texts import read

PAIRS = [("NA", "007"), ("null", "1.50"), ('Zürich; "知乎", too', "two\nlines")]
CSV = 'text_a,text_b\nNA,007\nnull,1.50\n"Zürich; ""知乎"", too","two\nlines"\n'
SEMICOLONS = CSV.replace(",", ";").replace('""; too', '"", too')
JSONL = (
    '{"text_a": "NA", "text_b": "007"}\n{"Text_A": "null", "text_b": 1.50, "id": 2}\n'
    '{"text_a": "Zürich; \\"知乎\\", too", "text_b": "two\\nlines"}\n'
)


@pytest.fixture
def texts(tmp_path):
    def saved(name, content, encoding="utf-8", named=None, **columns):
        (tmp_path / name).write_bytes(content.encode(encoding))
        return read(tmp_path / name, Columns(**columns), named, lambda warning: None)

    return saved


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("clean.csv", CSV),
        ("semicolons.CSV", "sep=;\n" + SEMICOLONS),
        ("titled.csv", "Our text, as exported\n,\n" + CSV.replace("text_a,text_b", " TEXT_A ,Text B") + "\n,\n\n"),
        ("titled-text.csv", "Text,\n" + CSV),
        ("tabs.tsv", SEMICOLONS.replace(";", "\t").replace("ch\t", "ch;")),
        ("unicode-text.txt", SEMICOLONS.replace(";", "\t").replace("ch\t", "ch;")),
        ("records.jsonl", "\n" + JSONL),
        ("records.txt", JSONL),
        ("array.json", "[" + JSONL.replace("}\n{", "},\n{") + "]"),
    ],
)
def test_every_form_gives_the_same_pairs(texts, name, content, encoding):
    assert texts(name, content, encoding) == PAIRS


def test_crlf(texts):
    assert texts("a.csv", CSV.replace("\n", "\r\n").replace("two\r", "two")) == PAIRS
    assert texts("a.jsonl", JSONL.replace("\n", "\r\n")) == PAIRS


def test_lines_stay_as_typed(texts):
    lines = ["text", 'a, b; "c', "NA", "x\u2028y\x0bz", "{}", "in short, text"]
    assert texts("a.txt", "\r\n\r\n".join(lines)) == [(line, "") for line in lines]


def test_one_column_keeps_its_commas_and_a_tsv_its_quotes(texts):
    assert texts("a.csv", 'text\nHello, world\n"a, b"\nnote, text\n') == [
        ("Hello, world", ""),
        ("a, b", ""),
        ("note, text", ""),
    ]
    assert texts("a.tsv", 'id\ttext\n1\t"So" he said\n2\t"open\n') == [('"So" he said', ""), ('"open', "")]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", "one\ntext\ttwo\nthree\n", [("one", ""), ("text\ttwo", ""), ("three", "")]),
        ("a.txt", "text,label\nhello,1\n", [("hello", "")]),
        ("a.csv", "Text\n\nid,text,label\n1,hello,0\n", [("hello", "")]),
        ("a.csv", "Reviews, text, 2024\nid,text,label\n1,hello,0\n", [("hello", "")]),
        ("a.csv", "id,text\n1,text\n2,b\n", [("text", ""), ("b", "")]),
        ("a.csv", "text,text_pair\na,b\ntext,text_pair\nc,d\n", [("a", "b"), ("c", "d")]),
    ],
)
def test_lines_that_look_like_a_header(texts, name, content, expected):
    assert texts(name, content) == expected


def test_columns_by_name_and_another_encoding(texts):
    assert texts("a.csv", "id,Query,passage\n1,é,b\n2,c\n", "cp1252", "cp1252", first="query", second="passage") == [
        ("é", "b"),
        ("c", ""),
    ]


@pytest.mark.parametrize(
    ("name", "content", "options", "phrase"),
    [
        ("a.csv", "query,passage\na,b\n", {}, "no header with a column text_a or text; it begins 'query,passage'"),
        ("a.csv", "text,other\na,b\n", {"second": "passage"}, "no column 'passage'"),
        ("a.csv", "text_a,text_b\nHello, world,b\n", {}, "line 2, has 3 cells, and the header has 2"),
        ("a.csv", 'text_a,text_b\na,b\n"open,c\nd,e\n', {}, "line 3, has a double quote"),
        ("a.csv", "text,Text\na,b\n", {}, "two columns named"),
        ("a.csv", "id,text\n1,a\ntotal\n", {}, "line 3, ends before the column 'text'"),
        ("a.csv", "hello,1\ntext,1\nlast,0\n", {}, "no header"),
        ("a.tsv", 'id\ttext\n1\t"open\n2\tshut"\n', {}, "line 3, either ends a quoted text"),
        ("a.txt", '{"sentence": "a"}\n', {}, "no key text_a or text"),
        ("a.csv", "text\n\n", {}, "holds no text"),
        ("a.txt", "a\nCafé\n", {"encoding": "cp1252"}, "line 2, is not UTF-8"),
        ("a.jsonl", '{"text": "a"}\n{"text": "b\n', {}, "line 2, is not JSON"),
        ("a.jsonl", '{"text": null}\n', {}, "line 1, has null as text"),
        ("a.jsonl", '{"sentence": "a"}\n', {}, "no key text_a or text, only sentence"),
        ("a.xlsx", "PK\3\4", {}, "Save it as CSV"),
    ],
)
def test_what_is_ambiguous_is_named(texts, name, content, options, phrase):
    with pytest.raises(UsageError) as caught:
        texts(name, content, **options)
    assert phrase in str(caught.value)
