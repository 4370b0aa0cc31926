package key

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	validPointer = regexp.MustCompile(`^/([^~]|~[01])*$`)
	unescapeStep = strings.NewReplacer("~1", "/", "~0", "~")
)

// pointers holds the steps that each pointer has yet to take.
type pointers [][]string

func parsePointers(texts []string, options Options) (pointers, error) {
	var parsed pointers
	for _, text := range texts {
		if !validPointer.MatchString(text) {
			return nil, fmt.Errorf("%q is not a JSON pointer such as /items/*/note", text)
		}
		if !options.KeepUnicode {
			text = nfc(text)
		}
		steps := strings.Split(text, "/")[1:]
		for i, step := range steps {
			steps[i] = unescapeStep.Replace(step)
		}
		parsed = append(parsed, steps)
	}
	return parsed, nil
}

// remove takes out each value that a pointer reaches.
func (p pointers) remove(value any) {
	p.filter(value, func(child any, rest pointers) bool {
		if rest.arrived() {
			return false
		}
		rest.remove(child)
		return true
	})
}

// reach reports whether a pointer reaches a value other than null.
func (p pointers) reach(value any) (reached bool) {
	p.filter(value, func(child any, rest pointers) bool {
		reached = reached || child != nil && (rest.arrived() || rest.reach(child))
		return true
	})
	return reached
}

// keep takes out all but what the pointers reach or pass through.
func (p pointers) keep(value any) {
	p.filter(value, func(child any, rest pointers) bool {
		if rest.arrived() {
			return true
		}
		switch child.(type) {
		case map[string]any, []any:
			rest.keep(child)
			return len(rest) > 0
		}
		return false
	})
}

// filter shows each child, with what is left of the pointers that lead to it, and removes those that may not stay.
func (p pointers) filter(value any, stays func(child any, rest pointers) bool) {
	if len(p) == 0 {
		return
	}
	switch value := value.(type) {
	case map[string]any:
		for name, member := range value {
			if !stays(member, p.after(name)) {
				delete(value, name)
			}
		}
	case []any:
		for i, item := range value {
			if !stays(item, p.after(strconv.Itoa(i))) {
				value[i] = nil
			}
		}
	}
}

func (p pointers) after(step string) (rest pointers) {
	for _, steps := range p {
		if steps[0] == step || steps[0] == "*" {
			rest = append(rest, steps[1:])
		}
	}
	return rest
}

func (p pointers) arrived() bool {
	return slices.ContainsFunc(p, func(steps []string) bool { return len(steps) == 0 })
}
