package controller

// Importing this package makes the component export the interfaces controller, mapper, admission and conversion.
import _ "pintle.dev/sdk/internal/wit/reconciling"
