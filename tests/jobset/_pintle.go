// `pintle build` links this file, and so makes the program a component. Go itself ignores it, because of its name.

package main

import "pintle.dev/sdk/operator"

func init() { operator.Register(main) }
