"""Routes, options and errors."""

import json
import re
import urllib.parse
from pathlib import Path

from harness import BINARY, Reply, ServiceTest, post_head, run
from inputs import CUSTOM_PROGRAM, CUSTOM_SCHEMA, EXAMPLE, REFUSED, chain

TOP = Path(__file__).resolve().parents[2]


class Api(ServiceTest):
    def setUp(self):
        super().setUp()
        self.daemon = self.serve()

    def test_answer_is_functional_and_always_the_same_bytes(self):
        reply = self.assert_ok(self.daemon.compile(EXAMPLE))
        diagnostics = reply.json()["diagnostics"]
        self.assertEqual(reply.headers["Content-Type"], "application/json")
        self.assertEqual(diagnostics["target"], "opaque")
        self.assertGreater(diagnostics["before"]["writes"], 0)
        self.assertEqual((diagnostics["after"]["writes"], diagnostics["after"]["views"]), (0, 0))
        self.assertEqual(diagnostics["mutated_inputs"], [{"kind": "buffer", "name": "cache"}])
        self.assert_ok(self.daemon.compile(chain(300)))  # leaves other bytes in reused memory
        self.assertEqual(self.daemon.compile(EXAMPLE).body, reply.body)

    def test_output_forms(self):
        full = self.daemon.compile(EXAMPLE).json()
        for form in ("program", "diagnostics"):
            self.assertEqual(self.daemon.compile(EXAMPLE, f"output={form}").json(), full[form])
        listing = self.daemon.compile(EXAMPLE, "output=text")
        self.assertEqual(listing.headers["Content-Type"], "text/plain; charset=utf-8")
        self.assertIn(b"graph(", listing.body)

    def test_answer_of_thousands_of_pieces_arrives_whole(self):
        reply = self.assert_ok(self.daemon.compile(chain(3000), "passes=&output=program"))
        sent, received = (p["graph_module"] for p in (json.loads(chain(3000)), reply.json()))
        traces = [[node["metadata"] for node in m["graph"]["nodes"]] for m in (sent, received)]
        self.assertTrue(traces[0] == traces[1])

    def test_server_timing_names_every_stage(self):
        reply = self.daemon.compile(EXAMPLE)
        stages = re.findall(r"([\w-]+);dur=\d+\.\d+(?:, |$)", reply.headers["Server-Timing"])
        passes = {report["name"] for report in reply.json()["diagnostics"]["passes"]}
        self.assertEqual(
            set(stages), {"queue", "decode", "read", "check", "verify", "write"} | passes
        )

    def test_query_wins_over_envelope(self):
        envelope = b'{"target": "functional", "program": %b, "output": "diagnostics"}' % EXAMPLE
        self.assertEqual(self.daemon.compile(envelope).json()["target"], "functional")
        self.assertEqual(self.daemon.compile(envelope, "target=vulkan").json()["target"], "vulkan")

    def test_schemas_in_the_query(self):
        self.assert_problem(self.daemon.compile(CUSTOM_PROGRAM), 422, "unknown_operator")
        schemas = [("op_schema", "other::op(Tensor x) -> Tensor"), ("op_schema", CUSTOM_SCHEMA)]
        reply = self.assert_ok(self.daemon.compile(CUSTOM_PROGRAM, urllib.parse.urlencode(schemas)))
        self.assertIn(b"auto_functionalized", reply.body)

    def test_bad_options_list_the_valid_ones(self):
        for query, words in [("taget=opaque", "target"), ("target=x", "vulkan"), ("skip=x", "dce")]:
            self.assert_problem(self.daemon.compile(EXAMPLE, query), 400, "invalid_option", words)

    def test_refusal_names_the_node_and_its_source(self):
        reply = self.daemon.compile(REFUSED)
        self.assert_problem(reply, 422, "constant_written")
        self.assertEqual(reply.json()["node"], "add_")
        self.assertRegex(reply.json()["source"], r"^model\.py:\d+$")

    def test_malformed_json_says_where(self):
        reply = self.daemon.compile(EXAMPLE + b"x")
        self.assert_problem(reply, 400, "invalid_json")
        self.assertEqual(reply.json()["offset"], len(EXAMPLE))

    def test_problem_is_utf8_whatever_was_sent_or_cut(self):
        values = [b"\xff\xc0\xaf\xed\xa0\x80", *(b"x" * n + "€".encode() * 400 for n in range(3))]
        for value in values:
            reply = self.daemon.compile(EXAMPLE, "target=" + urllib.parse.quote(value))
            self.assert_problem(reply, 400, "invalid_option")

    def test_targets_are_what_compile_runs_and_the_description_lists(self):
        listed = self.assert_ok(self.daemon.get("/v1/targets")).json()
        description = self.daemon.get("/openapi.yaml").body.decode()
        names = [target["name"] for target in listed["targets"]]
        self.assertEqual(names, ["functional", "opaque", "executorch", "vulkan"])
        self.assertIn(f"enum: [{', '.join(names)}]", description)
        for target in listed["targets"]:
            ran = self.daemon.compile(EXAMPLE, f"target={target['name']}&output=diagnostics").json()
            self.assertEqual(*([p["name"] for p in each["passes"]] for each in (target, ran)))
            for entry in target["passes"]:
                self.assertTrue(entry["description"])
                self.assertIn(f"- {entry['name']}\n", description)

    def test_embedded_files(self):
        for route, path in [
            ("/", Path(BINARY).with_name("page.html")),
            ("/openapi.yaml", "proto/openapi.yaml"),
        ]:
            reply = self.assert_ok(self.daemon.get(route))
            self.assertEqual(reply.body, (TOP / path).read_bytes())
            self.assertIn("default-src 'none'", reply.headers["Content-Security-Policy"])

    def test_health(self):
        version = run("--version").stdout.decode().split()[1]
        for route in ("/healthz", "/readyz"):
            self.assertEqual(self.daemon.get(route).json(), {"status": "ok", "version": version})
            self.assertEqual(self.assert_ok(self.daemon.request("HEAD", route)).body, b"")

    def test_wrong_route_or_method(self):
        self.assert_problem(self.daemon.get("/compile"), 404, "not_found", "/v1/compile")
        for method, route, allowed in [("GET", "/v1/compile", "POST"), ("PUT", "/", "GET, HEAD")]:
            reply = self.daemon.request(method, route)
            self.assert_problem(reply, 405, "method_not_allowed")
            self.assertEqual(reply.headers["Allow"], allowed)
        self.assert_problem(self.daemon.request("GET", "/healthz", b"x"), 400, "invalid_request")

    def test_connection_is_kept_after_answers_and_refusals(self):
        connection = self.send(self.daemon, b"")
        for request, status in [
            (b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n", 200),
            (b"GET /nothing HTTP/1.1\r\nHost: x\r\n\r\n", 404),
            (post_head(len(REFUSED)) + REFUSED, 422),
            (post_head(len(EXAMPLE), query="?target=x") + EXAMPLE, 400),
            (post_head(len(EXAMPLE)) + EXAMPLE, 200),
        ]:
            connection.sendall(request)
            self.assertEqual(Reply.read(connection).status, status)

    def test_pipelined_requests_are_all_answered(self):
        last = post_head(len(EXAMPLE), "Connection: close") + EXAMPLE
        connection = self.send(self.daemon, (post_head(len(REFUSED)) + REFUSED) * 2 + last)
        with connection.makefile("rb") as stream:
            self.assertEqual(
                re.findall(rb"HTTP/1.1 (\d+)", stream.read()), [b"422", b"422", b"200"]
            )

    def test_ambiguous_length_is_refused_and_ends_the_connection(self):
        for header in (
            "Content-Length: 7",
            "Transfer-Encoding: chunked",
            "Transfer-Encoding: gzip",
        ):
            for length in (0, 5):
                connection = self.send(self.daemon, post_head(length, header) + b"0\r\n\r\n")
                reply = Reply.read(connection)
                self.assertIn(reply.status, (400, 501))
                if not reply.body.startswith(b"<html>"):  # libmicrohttpd 1.0 refuses some itself
                    self.assert_problem(reply, 400, "invalid_request")
                self.assertEqual(connection.recv(1), b"")

    def test_space_in_the_name_of_a_header_is_refused(self):
        hidden = b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n"
        for header in (
            b"Content-Length : 34",
            b"Content-Length\t: 34",
            b"Transfer-Encoding : chunked",
        ):
            head = b"POST /v1/compile HTTP/1.1\r\nHost: x\r\n%b\r\n\r\n" % header
            with self.send(self.daemon, head + hidden).makefile("rb") as stream:
                self.assertEqual(re.findall(rb"HTTP/1.1 (\d+)", stream.read()), [b"400"])

    def test_target_may_be_a_whole_url(self):
        reply = self.daemon.request("POST", "HTTP://x:80/v1/compile?output=text", EXAMPLE)
        self.assertIn(b"graph(", self.assert_ok(reply).body)
        self.assertEqual(self.daemon.get("https://x").body, self.daemon.get("/").body)

    def test_weights_of_accept_encoding(self):
        for accepted, encoding in [
            ("br, GZIP ; Q=0.5", "gzip"),
            ("x-gzip", "gzip"),
            ("identity;q=0, *", "gzip"),
            ("gzip, identity;q=0.9", "gzip"),
            ("gzip;q=0.1, identity", None),
            ("gzip;q=0.000, *", None),
            ("gzip;level=9;q=0", None),
            ("notgzip", None),
            ("*", None),
        ]:
            reply = self.daemon.compile(EXAMPLE, "", {"Accept-Encoding": accepted})
            self.assertEqual(self.assert_ok(reply).headers["Content-Encoding"], encoding, accepted)

    def test_own_reply_is_taken_as_input(self):
        first = self.daemon.compile(EXAMPLE)
        again = self.assert_ok(self.daemon.compile(first.body))
        self.assertEqual(again.json()["program"], first.json()["program"])

    def test_description_lists_every_option(self):
        description = self.daemon.get("/openapi.yaml").body.decode()
        options = self.daemon.compile(EXAMPLE, "x=y").json()["detail"].split("Valid: ")[1]
        passes = self.daemon.compile(EXAMPLE, "skip=y").json()["detail"].split("Valid: ")[1]
        wanted = [f"- name: {name}\n" for name in re.findall(r"\w+", options)]
        wanted += [f"- {name}\n" for name in re.findall(r"[\w-]+", passes)]
        self.assertEqual([line for line in wanted if line not in description], [])

    def test_docs_list_the_error_codes_and_flags(self):
        manual = "".join((TOP / "docs" / page).read_text() for page in ("api.md", "operation.md"))
        tables = "".join(
            (TOP / f).read_text() for f in ("proto/base/errors.def", "server/problems.def")
        )
        errors = re.findall(r'"(\w+)", (\w+),', tables)
        codes = [code for code, cause in errors if cause != "CAUSE_REFUSED"]  # see refusals.md
        helps = b"".join(run(command, "--help").stdout for command in ("serve", "health")).decode()
        flags = re.findall(r"^  (--[\w-]+)", helps, re.M)
        self.assertEqual([word for word in codes + flags if f"`{word}" not in manual], [])
