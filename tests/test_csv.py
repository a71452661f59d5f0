import csv
import datetime as dt
import gzip
import io
import random

import polars as pl
import pytest
from reference import column

import hop

page_sizes = pytest.mark.parametrize("page_size", [3, 16, None])
CLEAN = [(1, "Lima", dt.date(2024, 1, 15), 1234.5), (2, "San José", dt.date(2024, 2, 3), -0.25)]
FILLER = 30_000  # rows enough that the sample of types misses one


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


@page_sizes
@pytest.mark.parametrize(
    "text",
    [
        "id,city,day,amount\n1,Lima,2024-01-15,1234.5\n2,San José,2024-02-03,-0.25",
        "\ufeffid,city,day,amount\r\n1,Lima,2024/01/15,1.2345E+03\r\n2,San "
        "José,2024/02/03,-.25\r\n",
        "id,city,day,amount\r1,Lima,15 Jan 2024,1234.5\r2,San José,3 Feb 2024,\u22120.25\r",
        "id;city;day;amount\n1;Lima;15.01.2024;1.234,5\n2;San José;03.02.2024;-0,25\n;;;\n",
        "id\tcity\tday\tamount\n1\tLima\t1/15/2024\t1,234.5\n\n2\tSan José\t2/3/2024\t-0.25\n",
        "id|city|day|amount|\n1|Lima|15/01/2024|1234.5|\n2|San José|03/02/2024|-0.25|\n",
        'id , city, day, amount\n1, Lima ,"Jan 15, 2024", "1234.5" \n  \n2, San José,"Feb 3, '
        '2024",-0.25',
        "Sales report\n\nid,city,day,amount\n1,Lima,2024-01-15,1234.5\n2,San "
        "José,2024-02-03,-0.25\n",
        "Sales,,,\n,,,\nid,city,day,amount\n1,Lima,2024-01-15,1234.5\n2,San "
        "José,2024-02-03,-0.25\n",
        "By:,me\nOn:,May\n\nid,city,day,amount\n1,Lima,2024-01-15,1234.5\n2,San "
        "José,2024-02-03,-0.25",
        "sep=;\nid;city;day;amount\n1;Lima;2024-01-15;1234,5\n2;San José;2024-02-03;-0,25\n",
        "id,city,day,amount\n1,Lima,2024-01-15,1234.5\nid,city,day,amount\n2,San "
        "José,2024-02-03,-.25",
    ],
)
def test_tables_as_people_save_them(save, text, page_size):
    table = hop.read_csv(save(text)).run(page_size=page_size).table
    assert (table.columns, table.rows()) == (["id", "city", "day", "amount"], CLEAN)


@pytest.mark.usefixtures("any_pool")
@pytest.mark.parametrize("seed", range(12))
def test_any_quoting_at_any_page_size(save, seed):
    draw = random.Random(seed)
    pieces = ["a", "é", ",", '"', "\n", "\n7,x,y\n", '"\n', ',"', "\r\n", "long " * 20]
    rows = [
        (n, *("".join(["v", *draw.choices(pieces, k=draw.randrange(4))]) for _ in "ab"))
        for n in range(40)
    ]
    rows = [(n, a.rstrip(" "), draw.choice([b, b[1:] + "v"]).rstrip(" ")) for n, a, b in rows]
    data = written([("n", "a", "b"), *rows]).encode()
    path = save(gzip.compress(data), "a.csv.gz") if seed % 4 == 0 else save(data)
    assert hop.read_csv(path).run(page_size=draw.choice([2, 9, 60, None])).rows() == rows


@pytest.mark.parametrize("page_size", [64, 4096])
def test_a_huge_field_whose_lines_look_like_rows(save, page_size):
    rows = [("id", "note"), (1, "7,x\n" * 20_000), (2, "y")]
    plan = hop.read_csv(save(written(rows))).agg(rows=hop.count(), ids=hop.sum("id"))
    *early, last = plan.snapshots("10%", page_size=page_size)
    assert last.rows() == [(2, 3)]
    assert [each.progress for each in early] == sorted({each.progress for each in early})


def test_line_breaks_in_fields_leave_a_file_fit_to_sample(save):
    rows = [("id", "note"), *((n, f"{n},x\n" * (n % 5)) for n in range(FILLER))]
    plan = hop.read_csv(save(written(rows))).agg(total=hop.sum("id"))
    snapshots = list(plan.snapshots("45%", cluster="inline"))
    assert {each.kind for each in snapshots} == {"estimate", "exact"}
    assert snapshots[-1].rows() == [(sum(range(FILLER)),)]


@page_sizes
def test_stray_quotes(save, page_size):
    path = save('item,n\n5" disk,1\nplain,2\n3" disk,3\nsize 9",4\n')
    rows = hop.read_csv(path).run(page_size=page_size).rows()
    assert rows == [('5" disk', 1), ("plain", 2), ('3" disk', 3), ('size 9"', 4)]


def test_backslash_escapes(save):
    path = save('n,text\n1,"say \\"hi\\", ok"\n2,"a \\"b\\" c"\n')
    assert column(hop.read_csv(path).select("text")) == ['say "hi", ok', 'a "b" c']


class TestLateValues:
    def table(self, save, usual, *late):
        rows = [("pad", "x"), *[("p" * 20, usual)] * FILLER]
        rows[FILLER * 3 // 4 : FILLER * 3 // 4] = [("late", each) for each in late]
        return hop.read_csv(save(written(rows)))

    def groups(self, plan):
        return dict(plan.group_by("x").agg(n=hop.count()).run().rows())

    @pytest.mark.parametrize(
        ("late", "extra"), [("2.5", 2.5), ("1E+05", 1e5), ("NA", 0), ("", 0), (2**70, 2**70)]
    )
    def test_the_sum_is_right(self, save, late, extra):
        assert self.table(save, 1, late).agg(x=hop.sum("x")).run().rows() == [(FILLER + extra,)]

    def test_postcodes_keep_their_zeros(self, save):
        assert self.groups(self.table(save, 2134, "02134")) == {"2134": FILLER, "02134": 1}

    def test_long_ids_are_not_rounded(self, save):
        groups = self.groups(self.table(save, 10**16 + 1, 10**16, 2.5))
        assert groups == {str(10**16 + 1): FILLER, str(10**16): 1, "2.5": 1}

    def test_country_codes_are_text(self, save):
        assert self.groups(self.table(save, "NA", "NO")) == {"NA": FILLER, "NO": 1}

    def test_a_column_that_starts_empty(self, save):
        assert self.table(save, "", 4, 5).agg(x=hop.mean("x")).run().rows() == [(4.5,)]

    def test_a_late_date_settles_which_is_the_day(self, save):
        groups = self.groups(self.table(save, "01/02/2024", "13/02/2024"))
        assert groups == {dt.date(2024, 2, 1): FILLER, dt.date(2024, 2, 13): 1}

    @pytest.mark.parametrize("aggregate", [hop.sum, hop.max])
    def test_a_word_among_numbers_is_located(self, save, aggregate):
        with pytest.raises(hop.HopError, match=rf"line {FILLER * 3 // 4 + 1} has 'about 5'"):
            self.table(save, 1, "about 5").agg(x=aggregate("x")).run()


@pytest.mark.parametrize(
    ("text", "cure", "option", "value"),
    [
        ("x,y\n01/02/2024,1\n", "date_format=", {"date_format": "%d/%m/%Y"}, dt.date(2024, 2, 1)),
        ("x;y\n1.234;1\n", "decimal=", {"decimal": ","}, 1234),
        ('x,y\n"1,234",1\n', "decimal=", {"decimal": "."}, 1234),
        ("x,2024\na,1\n", "header=", {"header": True}, "a"),
        ("x,y\na,1\nTotal,1\n", "footer_rows=1", {"footer_rows": 1}, "a"),
        (b"x,y\ncaf\xe9,1\n", "line 2 is not UTF-8.*encoding=", {"encoding": "cp1252"}, "café"),
        ("x,y\né,1\n".encode("utf-16"), "encoding=", {"encoding": "utf-16"}, "é"),
    ],
)
def test_what_cannot_be_known_is_asked(save, text, cure, option, value):
    with pytest.raises(hop.HopError, match=rf"input\.txt.*{cure}"):
        hop.read_csv(save(text)).select("x").run()
    assert column(hop.read_csv(save(text), **option).select("x")) == [value]


def test_an_ambiguous_column_that_is_not_used_is_no_obstacle(save):
    assert column(hop.read_csv(save("x,y\n01/02/2024,1\n")).select("y")) == [1]


def test_a_file_with_no_header(save):
    table = hop.read_csv(save("1,2.5\n3,4.5\n")).run().table
    assert table.to_dict(as_series=False) == {"column0": [1, 3], "column1": [2.5, 4.5]}


def test_times_and_booleans(save):
    path = save("at,ok\n2024-01-02T03:04:05+01:00,TRUE\n2024-01-02 03:04,false\n2024-01-03,\n")
    assert hop.read_csv(path).run().rows() == [
        (dt.datetime(2024, 1, 2, 2, 4, 5), True),
        (dt.datetime(2024, 1, 2, 3, 4), False),
        (dt.datetime(2024, 1, 3), None),
    ]


@page_sizes
@pytest.mark.parametrize("bad", ["3,c", "3,c,x,extra", '3,"c"d,x'])
class TestBadRows:
    def path(self, save, bad):
        return save(f'n,name,unused\n1,"a\nb",x\n2,b,x\n{bad}\n4,d,x\n')

    def test_the_error_names_the_line(self, save, bad, page_size):
        with pytest.raises(hop.HopError, match=r"input\.txt, line 5 has .*on_error"):
            hop.read_csv(self.path(save, bad)).agg(n=hop.sum("n")).run(page_size=page_size)

    def test_skipping_counts_and_keeps_a_sample(self, save, bad, page_size):
        plan = hop.read_csv(self.path(save, bad), on_error="skip").agg(n=hop.sum("n"))
        result = plan.run(page_size=page_size)
        assert (result.rows(), result.counters["hop.skipped_rows"]) == ([(7,)], 1)
        assert "line 5" in result.notes[0]
        assert bad in result.notes[0]


def test_an_unclosed_quote_is_never_skipped(save):
    with pytest.raises(hop.HopError, match="line 3 opens a quote that never closes"):
        hop.read_csv(save('a,b\n1,x\n2,"y\n3,z\n'), on_error="skip").run()


def test_a_declared_type(save):
    path = save("zip,n\n02134,1\n7,oops\n8,?\n")
    options = {"schema": {"zip": pl.Int32, "n": pl.Float64}, "null_values": "?"}
    with pytest.raises(hop.HopError, match="line 3 has 'oops' in column 'n'"):
        hop.read_csv(path, **options).run()
    assert hop.read_csv(path, on_error="skip", **options).run().rows() == [(2134, 1), (8, None)]


@page_sizes
def test_files_are_matched_by_name(save, tmp_path, page_size):
    save("a,b\n1,x\n", "in/1.csv")
    save(gzip.compress(b"B;c;A\ny;2.5;2\n"), "in/2.csv.gz")
    save("a,b\n", "in/3.csv")
    rows = hop.read_csv(tmp_path / "in").run(page_size=page_size).rows()
    assert rows == [(1, "x", None), (2, "y", 2.5)]


def test_files_that_start_alike_may_go_on_differently(save, tmp_path):
    for at, rows in enumerate(["1,x\n", "2,y\n", "3,z,\n", "", '4,"p\nq"\n']):
        save(f"a,b\n{rows}", f"in/{at}.csv")
    table = hop.read_csv(tmp_path / "in")
    assert table.run().rows() == [(1, "x"), (2, "y"), (3, "z"), (4, "p\nq")]
    save("a,b\r5,r\r", "in/5.csv")
    with pytest.raises(hop.HopError, match=r"5\.csv ends its lines in carriage returns"):
        table.run()


def test_hive_folders_are_columns_and_filters_skip_files(save, tmp_path):
    save("n\n1\n2\n", "in/year=2024/country=PE/a.csv")
    save("n\n4\n", "in/year=2024/country=S%C3%A3o/a.csv")
    save(b"\xff\xfe broken", "in/year=2023/country=NA/a.csv")
    table = hop.read_csv(tmp_path / "in")
    plan = (
        table.filter((pl.col("year") > 2023) & (pl.col("n") > 0))
        .group_by("country")
        .agg(n=hop.sum("n"))
    )
    assert plan.run().rows() == [("PE", 3), ("São", 4)]
    with pytest.raises(hop.HopError, match="year=2023"):
        table.run()


def test_a_failing_function_is_traced_to_its_line(save):
    with pytest.raises(hop.FunctionError, match=r"input\.txt, line 4\n"):
        hop.read_csv(save('a,b\n1,"x\ny"\n0,z\n')).map(lambda row: 1 / row["a"]).run()


def test_no_rows(save):
    assert hop.read_csv(save("")).agg(n=hop.count()).run().rows() == [(0,)]
    assert hop.read_csv(save("a,b\n")).agg(n=hop.count(), a=hop.sum("a")).run().rows() == [
        (0, None)
    ]


def test_plain_numbers_and_dates_read_as_python_reads_them(save):
    draw = random.Random(0)

    def digits(count):
        return "".join(draw.choices("0123456789", k=count))

    rows = []
    for day in draw.sample(range(1, dt.date.max.toordinal()), 5000):
        whole = draw.choice(["", "-"]) + str(int(digits(draw.randint(1, 14))))
        fraction = digits(draw.randint(1, 15 - len(whole.lstrip("-"))))
        rows.append((whole, f"{whole}.{fraction}", dt.date.fromordinal(day).isoformat()))
    path = save("\n".join(["i,x,d", *map(",".join, rows), "1,,2000-02-29"]), "t.csv")
    expected = [(int(i), float(x), dt.date.fromisoformat(d)) for i, x, d in rows]
    assert hop.read_csv(path).run().rows() == [*expected, (1, None, dt.date(2000, 2, 29))]


def test_plain_times_read_as_python_reads_them(save):
    draw, cells = random.Random(0), []
    for _ in range(3000):
        moment = dt.datetime(1900, 1, 1) + dt.timedelta(seconds=draw.randrange(6 * 10**9))
        fraction = "".join(draw.choices("0123456789", k=draw.randint(1, 9)))
        ending = draw.choice(["", f".{fraction}"]) + draw.choice(["", "Z", "+05:30", "-11:00"])
        cells.append(moment.isoformat(draw.choice(" T")) + ending)
    moments = map(dt.datetime.fromisoformat, cells)
    expected = [
        (each.replace(tzinfo=None) - (each.utcoffset() or dt.timedelta()),) for each in moments
    ]
    for other in ([], ["2020-01-01 10:30"]):  # which has the whole batch read the slow way
        rows = hop.read_csv(save("\n".join(["t", *cells, *other]), "t.csv")).run().rows()
        assert rows[: len(cells)] == expected


@pytest.mark.parametrize("time", ["24:00:00", "10:60:00", "10:00:61", "10:00:00x", "10-00-00"])
def test_a_time_that_never_was(save, time):
    path = save(f"t\n2023-01-01 10:00:00\n2023-01-01 {time}\n", "t.csv")
    with pytest.raises(hop.HopError, match="line 3 has"):
        hop.read_csv(path, schema={"t": pl.Datetime("us")}).run()


@pytest.mark.parametrize("day", ["1900-02-29", "2023-04-31", "2023-13-01", "2023-01-00"])
def test_a_day_that_never_was(save, day):
    path = save(f"d\n2023-01-01\n{day}\n", "t.csv")
    with pytest.raises(hop.HopError, match=f"line 3 has '{day}'"):
        hop.read_csv(path, schema={"d": pl.Date}).run()
