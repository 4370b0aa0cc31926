package key

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"
)

// appendValue does steps 4 and 5 of the canonical form: it drops nulls, and writes by RFC 8785.
func appendValue(out []byte, value any, keepNulls bool) []byte {
	switch value := value.(type) {
	case map[string]any:
		out = append(out, '{')
		for i, name := range sortedNames(value, keepNulls) {
			if i > 0 {
				out = append(out, ',')
			}
			out = appendValue(append(appendString(out, name), ':'), value[name], keepNulls)
		}
		return append(out, '}')
	case []any:
		out = append(out, '[')
		for i, item := range value {
			if i > 0 {
				out = append(out, ',')
			}
			out = appendValue(out, item, keepNulls)
		}
		return append(out, ']')
	case string:
		return appendString(out, value)
	case nil:
		return append(out, "null"...)
	default:
		return fmt.Append(out, value)
	}
}

// sortedNames follows RFC 8785, 3.2.3: by UTF-16 code units, where Go's own order is by code points.
func sortedNames(members map[string]any, keepNulls bool) []string {
	var names []string
	units := map[string][]uint16{}
	for name, member := range members {
		if keepNulls || member != nil {
			names = append(names, name)
			units[name] = utf16.Encode([]rune(name))
		}
	}
	slices.SortFunc(names, func(a, b string) int { return slices.Compare(units[a], units[b]) })
	return names
}

// appendString follows RFC 8785, 3.2.2.2. encoding/json would escape U+2028 and U+2029 too.
func appendString(out []byte, text string) []byte {
	out = append(out, '"')
	for _, c := range []byte(text) {
		if i := strings.IndexByte("\"\\\b\f\n\r\t", c); i >= 0 {
			out = append(out, '\\', `"\bfnrt`[i])
		} else if c < ' ' {
			out = fmt.Appendf(out, `\u%04x`, c)
		} else {
			out = append(out, c)
		}
	}
	return append(out, '"')
}
