// Command jcs lets `writegate conform --level jcs` test github.com/gowebpki/jcs.
package main

import (
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"

	"github.com/gowebpki/jcs"
)

func answer(body []byte) map[string]string {
	canonical, err := jcs.Transform(body)
	if err != nil {
		return map[string]string{"error": err.Error()}
	}
	return map[string]string{"canonical": string(canonical)}
}

func main() {
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var question struct{ Body []byte }
		if err := in.Decode(&question); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		if err := out.Encode(answer(question.Body)); err != nil {
			log.Fatal(err)
		}
	}
}
