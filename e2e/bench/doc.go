// Package bench measures the plugin. Run it with make bench-prepare and make bench-usage.
package bench
