package key

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"strings"
)

var (
	parameter  = regexp.MustCompile(`(?s);([^;=]*)=[ \t]*(?:"((?:[^"\\]|\\.)*)"|([^;]*))`)
	quotedPair = regexp.MustCompile(`(?s)\\(.)`)
)

// boundaryOf takes the first boundary, where mime.ParseMediaType would refuse a second.
func boundaryOf(contentType string) string {
	for _, match := range parameter.FindAllStringSubmatch(contentType, -1) {
		name, quoted, bare := match[1], match[2], match[3]
		if strings.EqualFold(strings.Trim(name, " \t"), "boundary") {
			return cmp.Or(quotedPair.ReplaceAllString(quoted, "$1"), strings.Trim(bare, " \t"))
		}
	}
	return ""
}

// pieces is a multipart body without its boundary, which clients change on a retry.
func pieces(body []byte, boundary string) (out []byte) {
	for piece := range bytes.SplitSeq(body, []byte("--"+boundary)) {
		out = fmt.Appendf(out, "%d\n%s", len(piece), piece)
	}
	return out
}
