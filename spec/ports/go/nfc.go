package key

import (
	"cmp"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

const joiner = "\u034f"

// nfc is plain NFC. x/text gives the stream-safe kind, which has a joiner after each 30 non-starters. It
// counts them after decomposing, and counts Hangul jamo too, so safe JSON can have such a run.
func nfc(text string) string {
	if normal := norm.NFC.String(text); strings.Count(normal, joiner) == strings.Count(text, joiner) {
		return normal
	}
	return compose(decompose(text))
}

// compose is the canonical composition of UAX #15. It shows x/text only two characters at a time.
func compose(decomposed []rune) string {
	var out []rune
	starter, lastClass := -1, uint8(0)
	for _, c := range decomposed {
		class := combiningClass(c)
		if starter >= 0 && (starter == len(out)-1 || lastClass < class) {
			if pair := []rune(norm.NFC.String(string([]rune{out[starter], c}))); len(pair) == 1 {
				out[starter] = pair[0]
				continue
			}
		}
		if class == 0 {
			starter = len(out)
		}
		out, lastClass = append(out, c), class
	}
	return string(out)
}

func decompose(text string) []rune {
	var out []rune
	for _, c := range text {
		out = append(out, []rune(norm.NFD.String(string(c)))...)
	}
	for start, end := 0, 0; end <= len(out); end++ {
		if end == len(out) || combiningClass(out[end]) == 0 {
			slices.SortStableFunc(out[start:end], func(a, b rune) int {
				return cmp.Compare(combiningClass(a), combiningClass(b))
			})
			start = end + 1
		}
	}
	return out
}

func combiningClass(c rune) uint8 {
	return norm.NFD.PropertiesString(string(c)).CCC()
}
