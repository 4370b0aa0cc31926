package key

import (
	"bytes"
	"encoding/json"
	"regexp"
	"unicode"
	"unicode/utf8"
)

const (
	maxDepth = 512
	maxMarks = 30
)

// escape matches each escape of a JSON text in turn. Its group is a surrogate that is not half of a pair.
var escape = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]|(\\ud[89a-f])|\\.`)

// read does steps 1 and 2 of the canonical form. Its value has the types that encoding/json gives under
// UseNumber, with text normalised and numbers in their canonical spelling.
func read(body []byte, options Options) (any, error) {
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	switch {
	case !utf8.Valid(body):
		return nil, ErrInvalidJSON
	case tooDeep(body): // first, because json.Valid takes a very deep body for malformed
		return nil, ErrTooDeep
	case !json.Valid(body):
		return nil, ErrInvalidJSON
	case hasLoneSurrogate(body): // in the text, because the decoder turns one into U+FFFD
		return nil, errUnsafe
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	return reader{decoder, options}.value()
}

func tooDeep(body []byte) bool {
	depth, inString := 0, false
	for i := 0; i < len(body) && depth <= maxDepth; i++ {
		switch c := body[i]; {
		case c == '"':
			inString = !inString
		case inString && c == '\\':
			i++
		case !inString && (c == '[' || c == '{'):
			depth++
		case !inString && (c == ']' || c == '}'):
			depth--
		}
	}
	return depth > maxDepth
}

func hasLoneSurrogate(body []byte) bool {
	for _, match := range escape.FindAllSubmatch(body, -1) {
		if match[1] != nil {
			return true
		}
	}
	return false
}

// reader goes token by token, because Decode hides a repeated name.
type reader struct {
	*json.Decoder
	options Options
}

func (r reader) value() (any, error) {
	token, err := r.Token()
	switch token := token.(type) {
	case json.Delim:
		if token == '{' {
			return r.object()
		}
		return r.array()
	case json.Number:
		return canonicalNumber(string(token), r.options.ExactNumbers)
	case string:
		return r.text(token)
	}
	return token, err
}

func (r reader) object() (any, error) {
	members := map[string]any{}
	for r.More() {
		token, err := r.value()
		if err != nil {
			return nil, err
		}
		name := token.(string)
		if _, repeated := members[name]; repeated {
			return nil, errUnsafe
		}
		if members[name], err = r.value(); err != nil {
			return nil, err
		}
	}
	_, err := r.Token()
	return members, err
}

func (r reader) array() (any, error) {
	var items []any
	for r.More() {
		item, err := r.value()
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	_, err := r.Token()
	return items, err
}

func (r reader) text(text string) (string, error) {
	marks := 0
	for _, c := range text {
		if !unicode.IsMark(c) {
			marks = 0
		} else if marks++; marks > maxMarks {
			return "", errUnsafe
		}
	}
	if r.options.KeepUnicode {
		return text, nil
	}
	return nfc(text), nil
}
