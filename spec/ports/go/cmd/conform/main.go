// Command conform answers `writegate conform`, at the levels core and full.
package main

import (
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"

	"writegate/key"
)

type question struct {
	key.Write
	Options struct {
		Nulls, Unicode, Numbers, InvalidJSON string
		Only, Ignore                         []string
	}
}

var nulls = map[string]key.Nulls{"omit": key.OmitNulls, "keep": key.KeepNulls}

func answer(q question) map[string]string {
	contentKey, err := key.Of(q.Write, key.Options{
		Nulls:              nulls[q.Options.Nulls],
		KeepUnicode:        q.Options.Unicode == "keep",
		ExactNumbers:       q.Options.Numbers == "exact",
		Only:               q.Options.Only,
		Ignore:             q.Options.Ignore,
		ForwardInvalidJSON: q.Options.InvalidJSON == "forward",
	})
	if err != nil {
		return map[string]string{"error": err.Error()}
	}
	return map[string]string{"key": contentKey}
}

func main() {
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		q := question{Write: key.Write{ContentType: "application/json"}}
		if err := in.Decode(&q); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		if err := out.Encode(answer(q)); err != nil {
			log.Fatal(err)
		}
	}
}
