package predicate

// Importing this package makes the component export the interfaces predicate and configurable.
import _ "pintle.dev/sdk/internal/wit/filtering"
