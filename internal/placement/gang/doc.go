// Package gang places pods that must start together, as close together as they can be.
// Like package placement, by which it fills each node, it has no client and no clock.
//
// Nodes are the leaves of a [Topology], whose inner nodes are domains such as zones and racks.
// Members that are alike form a [Shape]. For each shape and domain, a planner knows the room:
// how many such members would fit there (planner.go).
//
// [Place] takes the narrowest domain with room for all. Of equally narrow ones it takes that with
// the least room, in the fullest surroundings, so that larger gaps stay for later gangs (place.go).
// Within it, the members go to as few children as can hold them, and to the fullest such set (fill.go).
//
// [Preempt] finds the cheapest victims without which Place would succeed (preempt.go). The same
// search tells which pods to move for it.
//
// A gang that waits has seats kept for it: [Hold] chooses them (hold.go), and [Headway] says when to lift
// a hold that gets nowhere. [Declines] has a gang wait a while for the level that it prefers (prefer.go).
//
// A node has rules that this package does not know, such as host ports. Asking about them is slow,
// so a first plan assumes that they allow everything, and asks only about the nodes that it uses.
// If one objects, the plan is made again, asking about every node.
package gang
