// Package queues tests deployments/queues with the real Kueue.
package queues
