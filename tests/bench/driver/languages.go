package main

func (b *bench) languages() {}

var languages = []contender{"Rust", "Go", "Python"}
