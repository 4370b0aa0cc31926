package key

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var (
	// Not (?i), under which U+017F is an s.
	origin           = regexp.MustCompile(`^[Hh][Tt][Tt][Pp][Ss]?://[^/?]*/?`)
	escapeOrNonASCII = regexp.MustCompile(`%..|[^[:ascii:]]`)
)

func normalizeResource(target string) string {
	target = origin.ReplaceAllLiteralString(target, "/")
	if _, err := url.PathUnescape(target); err != nil {
		return target
	}
	target = escapeOrNonASCII.ReplaceAllStringFunc(target, func(found string) string {
		bare, _ := url.PathUnescape(found) // the whole target has just passed
		// QueryEscape leaves just the unreserved characters bare, but writes a space as a plus.
		return strings.ReplaceAll(url.QueryEscape(bare), "+", "%20")
	})
	path, query, _ := strings.Cut(target, "?")
	if query == "" {
		return path
	}
	parts := strings.Split(query, "&")
	slices.SortStableFunc(parts, func(a, b string) int { return strings.Compare(nameOf(a), nameOf(b)) })
	return path + "?" + strings.Join(parts, "&")
}

func nameOf(part string) string {
	for _, end := range []string{"=", "[", "%5B"} {
		part, _, _ = strings.Cut(part, end)
	}
	return part
}
