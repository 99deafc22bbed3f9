// Command kerf-image writes the image of a release. `make dist` runs it in e2e/.
package main

import (
	"errors"
	"log"
	"os"

	"github.com/kerf-gpu/kerf/e2e/image"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("Usage: kerf-image VERSION FILE")
	}
	if err := write(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func write(version, path string) error {
	img, err := image.Release("..", version)
	if err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(img.WriteArchive(file), file.Close())
}
