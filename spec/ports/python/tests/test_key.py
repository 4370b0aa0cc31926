"""The library's own surface, and Python's own limits. `writegate conform` tests the rest."""

import hashlib
import unittest

from writegate_key import BodyError, Options, content_key


def key_of(form: str, payload: str) -> str:
    return "wg1:" + hashlib.sha256(f"wg1\nPOST\n/a\n{form}\n{payload}".encode()).hexdigest()


class ContentKeyTest(unittest.TestCase):
    def test_spelling_does_not_count(self) -> None:
        key = content_key("post", "https://host/%61?", b'{ "b": 1.0, "c": null, "a": "e\\u0301" }')
        self.assertEqual(key, key_of("json", '{"a":"\u00e9","b":1}'))

    def test_every_walk_fits_the_recursion_limit(self) -> None:
        body = '{"a":' * 512 + "1" + "}" * 512
        options = Options(only=["/a" * 512], ignore=["/*" * 513])
        self.assertEqual(content_key("POST", "/a", body.encode(), options=options), key_of("json", body))

    def test_numbers_may_be_longer_than_int_allows(self) -> None:
        zeros = "0" * 1_000_000
        for literal, form, payload in (
            (f"1e{zeros}2", "json", "100"),
            (f"1{zeros}e-1000000", "json", "1"),
            (f"0.{zeros}1e1000001", "json", "1"),
            (f"1.{zeros}1", "json", f"1.{zeros}1"),
            (f"0e1{zeros}", "json", "0"),
            (f"1e1{zeros}", "bytes:application/json", f"1e1{zeros}"),
        ):
            with self.subTest(literal[:8]):
                self.assertEqual(content_key("POST", "/a", literal.encode()), key_of(form, payload))

    def test_an_error_names_its_reason(self) -> None:
        for body, reason in ((b"NaN", "invalid_json"), (b"[" * 100_000 + b"]" * 100_000, "body_too_deep")):
            with self.subTest(reason):
                with self.assertRaises(BodyError) as raised:
                    content_key("POST", "/a", body)
                self.assertEqual(raised.exception.reason, reason)

    def test_malformed_json_can_be_keyed_as_bytes(self) -> None:
        key = content_key("POST", "/a", b"{", options=Options(invalid_json="forward"))
        self.assertEqual(key, key_of("bytes:application/json", "{"))

    def test_wrong_options_are_refused(self) -> None:
        with self.assertRaisesRegex(ValueError, "not a JSON pointer"):
            Options(ignore=["note"])
        with self.assertRaisesRegex(ValueError, "unicode must be"):
            Options(unicode="NFC")  # type: ignore[arg-type]
