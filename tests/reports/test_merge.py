import json


def comparable(report):
    results = sorted(
        ({**result, "seconds": 0} for result in report["results"]), key=lambda r: (r["backend"], r["case"])
    )
    backends = [{**backend, "startup_seconds": 0, "parts": []} for backend in report["backends"]]
    return results, backends, report["pairs"], sorted(map(json.dumps, report["causes"])), report["warnings"]


def test_shards_give_the_report_of_one_run(cli, stored, tmp_path):
    whole = json.loads((tmp_path / stored("both") / "report.json").read_text())
    merged = cli("merge", stored("numpy"), stored("bad-gelu"), stored("bad-others"), "--out", "merged")
    assert merged.status == 1
    assert whole["pairs"]
    assert comparable(merged.report) == comparable(whole)
    names = [{path.name for path in (tmp_path / folder).rglob("*")} for folder in ("merged", "both")]
    assert names[0] == names[1] - {"journal.jsonl"}  # a merge cannot be resumed


def test_the_output_may_be_one_of_the_folders(cli, stored):
    merged = cli("merge", stored("numpy"), stored("good"), "numpy", "--out", "numpy")
    assert merged.status == 0
    assert len(merged.results) == 12
    assert {pair["error_ratio"] for pair in merged.report["pairs"]} == {0}


def test_different_inputs_are_not_compared(cli, stored):
    merged = cli("merge", stored("numpy"), stored("reseeded"))
    assert merged.report["pairs"] == []
    assert "2 cases had different inputs" in merged.text


def test_a_failure_survives_a_pass_of_the_same_case_in_either_order(cli, stored):
    folders = [stored("good"), stored("bad")]
    for order in (folders, folders[::-1]):
        merged = cli("merge", *order)
        assert (merged.status, len(merged.results)) == (1, 6)
        assert (merged.statuses["mismatch"], merged.statuses["error"]) == (3, 1)
        assert "ended differently in two folders" in merged.text


def test_a_result_that_ran_beats_one_that_did_not(cli, stored):
    merged = cli("merge", stored("broken"), stored("good"))
    assert merged.status == 0
    assert [backend["state"] for backend in merged.report["backends"]] == ["ready"]


def test_a_shard_that_could_not_start_fails_the_merge(cli, stored):
    merged = cli("merge", stored("bad-others"), stored("broken"))
    assert (merged.status, merged.statuses["not_run"]) == (2, 2)
    assert "no_such_framework" in merged.stderr


def test_an_interrupted_run_counts_until_another_completes_it(cli, stored):
    def interrupt(report):
        report["interrupted"] = True
        report["results"][0] |= {"status": "not_run", "inputs": None}

    assert cli("merge", stored("good", interrupt, to="stopped")).status == 130
    assert cli("merge", "stopped", stored("good")).status == 0


def test_versions_of_one_backend_stay_apart_and_keep_their_findings(cli, stored):
    def at(version):
        return lambda report: report["backends"][0]["versions"].update(my_port=version)

    merged = cli("merge", stored("good", at("1.0")), stored("bad", at("2.0")), "--out", "merged")
    assert merged.result("gelu/matrix/float32", "my_port@1.0")["status"] == "pass"
    assert merged.result("gelu/matrix/float32", "my_port@2.0")["status"] == "mismatch"
    assert merged.report["pairs"][0]["backends"] == ["my_port@1.0", "my_port@2.0"]
    cli("accept", "bad")
    again = cli("merge", "merged", "bad")
    assert (again.status, len(again.results)) == (0, 12)


def test_a_missing_shard_shows_in_folders_that_do_not_name_their_selection(cli, stored):
    def shard(name):
        def edit(report):
            report["shards"] = [name]
            del report["backends"][0]["parts"]

        return stored("good", edit, to=name[0])

    assert cli("merge", shard("1/2")).status == 2
    assert cli("merge", "1", shard("2/2")).status == 0
