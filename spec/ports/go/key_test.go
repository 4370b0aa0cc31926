package key_test

// The library's own surface, and Go's own traps. `writegate conform` tests the rest.

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"testing"

	"writegate/key"
)

func post(body string) key.Write {
	return key.Write{Operation: "POST", Resource: "/a", ContentType: "application/json", Body: []byte(body)}
}

func keyOf(form, payload string) string {
	return fmt.Sprintf("wg1:%x", sha256.Sum256([]byte("wg1\nPOST\n/a\n"+form+"\n"+payload)))
}

func TestCanonicalForm(t *testing.T) {
	zeros := strings.Repeat("0", 1_000_000)
	quote := func(text string, count int) string { return `"` + strings.Repeat(text, count) + `"` }
	for _, c := range []struct{ name, body, canonical string }{
		{"spelling", `{ "b": 1.0, "c": null, "a": "e\u0301" }`, "{\"a\":\"\u00e9\",\"b\":1}"},
		{"marks that decompose past 30", quote("\u0344", 16), quote("\u0308\u0301", 16)},
		{"a long run of jamo", quote("\u1161", 31), quote("\u1161", 31)},
		{"a letter that composes across a long run", quote("a"+strings.Repeat("\u0f73", 16)+"\u0301", 1),
			quote("\u00e1"+strings.Repeat("\u0f71", 16)+strings.Repeat("\u0f72", 16), 1)},
		{"zeros before the point", "1" + zeros + "e-1000000", "1"},
		{"zeros after the point", "0." + zeros + "1e1000001", "1"},
		{"zeros in the exponent", "1e" + zeros + "2", "100"},
		{"zero with a huge exponent", "0e1" + zeros, "0"},
	} {
		t.Run(c.name, func(t *testing.T) {
			got, err := key.Of(post(c.body), key.Options{})
			if want := keyOf("json", c.canonical); got != want {
				t.Errorf("got %q, %v; want %q", got, err, want)
			}
		})
	}
}

func TestKeyedAsBytes(t *testing.T) {
	for _, body := range []string{`"\ud800"`, `{"a":1,"a":1}`, `1e99999999999999999999`, `{`} {
		got, err := key.Of(post(body), key.Options{ForwardInvalidJSON: true})
		if want := keyOf("bytes:application/json", body); got != want {
			t.Errorf("%s: got %q, %v; want %q", body, got, err, want)
		}
	}
}

func TestErrors(t *testing.T) {
	deep := strings.Repeat("[", 100_000) + strings.Repeat("]", 100_000)
	for body, want := range map[string]error{"NaN": key.ErrInvalidJSON, deep: key.ErrTooDeep} {
		if _, err := key.Of(post(body), key.Options{}); !errors.Is(err, want) {
			t.Errorf("%.8s: got %v, want %v", body, err, want)
		}
	}
	if _, err := key.Of(post("{}"), key.Options{Ignore: []string{"note"}}); err == nil {
		t.Error("a malformed pointer was accepted")
	}
}
