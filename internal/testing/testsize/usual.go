//go:build !extended

package testsize

const extended = false
