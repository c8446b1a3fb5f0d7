package controller

// Importing this package makes the component export the interfaces controller and mapper.
import _ "pintle.dev/sdk/internal/wit/reconciling"
