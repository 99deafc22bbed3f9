// Package bench measures the plugin. Run it with make bench-prepare.
package bench
