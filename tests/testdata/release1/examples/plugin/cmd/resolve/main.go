// Command resolve is Jacquard's, with add_norm built in.
package main

import (
	"os"

	"example.com/addnorm"

	"github.com/jacquard/jacquard/cli"
)

func main() { os.Exit(cli.Main(cli.Resolve, addnorm.Feature{})) }
