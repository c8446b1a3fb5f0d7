package operator

// Importing these makes the component export the contract's interfaces.
import (
	_ "pintle.dev/sdk/internal/wit/filtering"
	_ "pintle.dev/sdk/internal/wit/measuring"
	_ "pintle.dev/sdk/internal/wit/reconciling"
)
