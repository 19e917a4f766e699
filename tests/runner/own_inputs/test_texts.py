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
def warnings():
    return []


@pytest.fixture
def texts(tmp_path, warnings):
    def saved(name, content, encoding="utf-8", named=None, **columns):
        (tmp_path / name).write_bytes(content.encode(encoding))
        return read(tmp_path / name, Columns(**columns), named, warnings.append)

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
        ("a.csv", '""\t"text"\n"x"\t"note, text"\n', [("note, text", "")]),
        ("a.csv", "text_a,text_b\ntext,text\n", [("text", "text")]),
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
        ("a.tsv", 'text\n"open\nmiddle\nshut"\n', {}, "line 4, either ends a quoted text that begins on line 2"),
        ("a.csv", "id,text\n1,a\ntext,id\nb,2\n", {}, "line 3, is a second header"),
        ("a.csv", "Reviews, text\ntext_a,text_b\na,b\n", {}, "line 2, is a second header"),
        ("a.csv", "id,text\n1,\n", {}, "holds no text"),
        ("a.jsonl", '{"text": "a", "text": "b"}\n', {}, "line 1, has two columns named 'text'"),
        ("a.jsonl", '{"text": "a", "text_b": NaN}\n', {}, "line 1, has NaN as text_b"),
        ("a.json", '[{"text": "a"}, {"text": {"en": "b"}}]', {}, "item 2, has an object as text"),
        ("a.txt", "a\n\x81\n", {"encoding": "latin-1", "named": "cp1252"}, "line 2, is not CP1252"),
        ("a.txt", "a\n", {"named": "ansi-ish"}, "Unknown encoding"),
        ("a.txt", "{\\rtf1\\ansi a}", {}, "not plain text"),
        ("a.xlsx", "PK\3\4", {}, "Save it as CSV"),
    ],
)
def test_what_is_ambiguous_is_named(texts, name, content, options, phrase):
    with pytest.raises(UsageError) as caught:
        texts(name, content, **options)
    assert phrase in str(caught.value)


@pytest.mark.parametrize(
    ("name", "content", "expected", "phrase"),
    [
        # A second text under another name
        ("a.jsonl", '{"text_a": "a", "hypothesis": "b"}', ["a"], "single texts, without hypothesis"),
        ("a.json", '[{"text_a": "a", "hypothesis": "b"}]', ["a"], "For pairs, add --pair-column"),
        ("a.jsonl", '{"text": "a", "text_b": "b"}\n{"text": "c", "next": "d"}', ["a|b", "c"], "line 2, gives single"),
        ("a.csv", "text_a,hypothesis\na,b\n", ["a"], "single texts, without hypothesis"),
        ("a.csv", "text,text_a,text_b\nx,a,b\n", ["a|b"], "has both text_a and text"),
        ("a.jsonl", '{"text": "a", "text_pair": "x", "text_b": "b"}', ["a|b"], "has both text_b and text_pair"),
        ("a.tsv", "text\na\tb\n", ["a\tb"], "tab included"),
        # No text
        ("a.csv", "id,text,n\n1,a,2\nTotal,,2\n", ["a"], "line 3: left out, as the text is empty"),
        ("a.tsv", "text_a\ttext_b\n \tx\na\tb\n\ty\n", ["a|b"], "lines 2 and 4: left out"),
        ("a.jsonl", '{"text": "a"}\n{"text": " "}', ["a"], "line 2: left out, as the text is empty"),
        ("a.json", '["", "a"]', ["a"], "item 1: left out"),
        # Exports that were joined
        ("a.csv", "text\na\ntext\nb\n", ["a", "b"], "line 3: left out, as a repeat of the header"),
        ("a.csv", "id,text\n1,a\nID, Text \n2,b\n", ["a", "b"], "line 3: left out, as a repeat"),
        ("a.csv", '"text","id"\na,1\n\ufeff"text","id"\nb,2\n', ["a", "b"], "line 3: left out, as a repeat"),
        ("a.csv", "id,text,n\n1,a,0\nid,text,score\n2,b,0\n", ["a", "b"], "line 3: left out, as a repeat"),
        ("a.csv", "Report\ntext\na\nReport\ntext\nb\n", ["a", "b"], "lines 4 and 5: left out, as a repeat"),
        # Rows that may be no data
        ("a.csv", "text,n\na,2\nTotal,2\n", ["a", "Total"], "line 3: run as text"),
        ("a.csv", "|text|n|\n|---|---|\n|a|1|\n", ["---", "a"], "line 2: run as text"),
        ("a.csv", "```csv\ntext\na\n```\n", ["a", "```"], "line 4: run as text"),
        ("a.txt", "text\na\n", ["text", "a"], "line 1, looks like a header"),
        ("a.txt", "Report\ntext,2024\n", ["Report", "text,2024"], "line 2, looks like a header"),
        ("a.csv", "Text\ntoday\nid,text\n", ["today", "id,text"], "line 3: run as text"),
        # Quotes and delimiters
        ("a.csv", 'id,text\n1,"a\n2,b"\n', ["a\n2,b"], "line 2: a quoted text runs on"),
        ("a.tsv", 'text\n"a ""b""\nc"\n', ['a "b"\nc'], "line 2: a quoted text runs on"),
        ("a.tsv", 'text\n"a"\nb\n', ["a", "b"], "line 2: the double quotes around the text are removed"),
        ("a.tsv", 'text\n"a"\n"b" c\n', ['"a"', '"b" c'], "line 3, has a double quote that encloses no cell"),
        ("a.csv", "text,n\na\nb,1\n", ["a", "b"], "line 2: the cells do not line up"),
        ("a.csv", "text,note\na, b,\n", ["a"], "line 2: the cells do not line up"),
        ("a.csv", "text,\na, b\n", ["a"], "line 2: the cells do not line up"),
    ],
)
def test_what_is_left_out_or_in_doubt_is_named(texts, warnings, name, content, expected, phrase):
    assert ["|".join(filter(None, text)) for text in texts(name, content)] == expected
    assert phrase in " ".join(warnings)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CSV),
        ("a.csv", ",text_a,text_b\n0,a,a\n\n,,\n"),
        ("a.tsv", '"text"\n"a"\n'),
        ("a.jsonl", JSONL + "\ufeff" + JSONL),
        ("a.txt", '[\n  {"text": "a"}\n]'),
        ("a.txt", "a\nb\n"),
    ],
)
def test_a_clean_file_gives_no_warning(texts, warnings, name, content, encoding):
    assert texts(name, content, encoding)[0].first in ("NA", "a")
    assert warnings == []


@pytest.mark.parametrize(
    ("content", "encoding"),
    [("Привет\n", "utf-16-le"), ("Привет", "utf-16-be"), ("一个\n", "utf-16-le"), ("a\0bc", "utf-8")],
)
def test_an_encoding_in_doubt_is_named(texts, warnings, content, encoding):
    texts("a.txt", content, encoding)
    assert "--encoding" in warnings[0]
    assert texts("a.txt", content, encoding, named=encoding) == [(content.strip(), "")]


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "a.csv").open("wb") as file:
        file.truncate(2**28 + 1)
    with pytest.raises(UsageError, match="the limit is 256 MiB"):
        read(tmp_path / "a.csv", Columns(), None, pytest.fail)


def test_a_git_lfs_pointer_is_no_text(tmp_path):
    (tmp_path / "a.txt").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n")
    with pytest.raises(UsageError, match="git lfs pull"):
        read(tmp_path / "a.txt", Columns(), None, pytest.fail)
