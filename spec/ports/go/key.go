// Package key computes writegate's content key, wg1, as spec/key.md defines it.
package key

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
)

// A body that claims to be JSON may have no key. Each text is the reason that the gateway gives.
var (
	ErrInvalidJSON = errors.New("invalid_json")
	ErrTooDeep     = errors.New("body_too_deep")
)

// errUnsafe marks well-formed JSON that has no safe canonical form.
var errUnsafe = errors.New("unsafe JSON")

// Write is an HTTP request, as far as its key depends on it.
type Write struct {
	Operation   string // the method
	Resource    string // the target, or a whole URL
	ContentType string // if empty, the body is keyed as bytes, as at the gateway
	Body        []byte
}

// Nulls says whether object members that are null count.
type Nulls int

const (
	NullsByOperation Nulls = iota // kept for PATCH, and else omitted
	OmitNulls
	KeepNulls
)

// Options say what counts as the same content. The zero value holds the defaults.
type Options struct {
	Nulls              Nulls
	KeepUnicode        bool     // do not normalise to NFC
	ExactNumbers       bool     // do not round any number to a double
	Only, Ignore       []string // JSON pointers, in which the step * matches any
	ForwardInvalidJSON bool     // key malformed JSON as bytes
}

// Of returns the key of a write. It fails with ErrInvalidJSON, with ErrTooDeep, or for a malformed pointer.
func Of(write Write, options Options) (string, error) {
	write.Operation = strings.ToUpper(write.Operation)
	form, payload, err := formAndPayload(write, options)
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	fmt.Fprintf(hash, "wg1\n%s\n%s\n%s\n", write.Operation, normalizeResource(write.Resource), form)
	hash.Write(payload)
	return fmt.Sprintf("wg1:%x", hash.Sum(nil)), nil
}

func formAndPayload(write Write, options Options) (string, []byte, error) {
	if len(write.Body) == 0 {
		return "bytes:", nil, nil
	}
	mediaType, _, _ := strings.Cut(write.ContentType, ";")
	mediaType = strings.ToLower(strings.Trim(mediaType, " \t"))
	if mediaType == "application/json" || strings.HasSuffix(mediaType, "+json") {
		payload, err := canonical(write, options)
		asBytes := errors.Is(err, errUnsafe) || options.ForwardInvalidJSON && errors.Is(err, ErrInvalidJSON)
		if !asBytes {
			return "json", payload, err
		}
	}
	if strings.HasPrefix(mediaType, "multipart/") {
		if boundary := boundaryOf(write.ContentType); boundary != "" {
			return "bytes:" + mediaType, pieces(write.Body, boundary), nil
		}
	}
	return "bytes:" + mediaType, write.Body, nil
}

func canonical(write Write, options Options) ([]byte, error) {
	only, onlyErr := parsePointers(options.Only, options)
	ignore, ignoreErr := parsePointers(options.Ignore, options)
	if err := errors.Join(onlyErr, ignoreErr); err != nil {
		return nil, err
	}
	value, err := read(write.Body, options)
	if err != nil {
		return nil, err
	}
	ignore.remove(value)
	if only.reach(value) {
		only.keep(value)
	}
	keepNulls := options.Nulls == KeepNulls || options.Nulls == NullsByOperation && write.Operation == "PATCH"
	return appendValue(nil, value, keepNulls), nil
}
