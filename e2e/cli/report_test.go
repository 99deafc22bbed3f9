package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var tags = regexp.MustCompile(`<[^>]*>`)

// wordsOf returns a page's text, with single spaces.
func wordsOf(html string) string {
	return strings.Join(strings.Fields(tags.ReplaceAllString(html, " ")), " ")
}

func TestReport(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fleet.html")
	var html []byte
	eventually(t, func() (err error) {
		kerf(t, "report", "-o", path).expect(t, 0, "Wrote "+path)
		html, err = os.ReadFile(path)
		must(t, err)
		words := wordsOf(string(html))
		for _, want := range []string{
			"GPUs 6 2 empty, 0 unhealthy Allocated 30% 1.79 GPUs Busy 19% 1.13 GPUs; 1 unmeasured",
			"1 H100 80GB HBM3 2g chat 1g embed 13% busy serving/chat, serving/embed",
			"research/notebook shared 0.25 0.10 2.0 of 20.0",
			"Give --prometheus",
			"UTC. Nodes in use: 2. No move is planned.",
		} {
			if !strings.Contains(words, want) {
				return fmt.Errorf("no %q in %s", want, words[strings.LastIndex(words, "}"):])
			}
		}
		return nil
	})

	kerf(t, "report", "-o", path, "--as=stranger").expect(t, 1)
	kerf(t, "report", "-o", path, "--prices", "deployments/cost/prices.csv").expect(t, 2, "name a Prometheus")
	if after, err := os.ReadFile(path); err != nil || string(after) != string(html) {
		t.Errorf("a run that failed changed the page: %v", err)
	}
	kerf(t, "report", "-o", "json").expect(t, 2, "-o names the page's file")
	kerf(t, "report", "-o", filepath.Join(path, "below")).expect(t, 1, "a folder that you can write to")
}
