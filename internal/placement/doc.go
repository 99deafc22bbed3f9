// Package placement decides which node, GPU and device a request should get. The
// scheduler, consolidation and the command line all call it. Package fleet makes
// its input from ResourceSlices and claims; it has no client and no clock.
//
// # The model
//
// A [Board] is a kind of GPU. It lists every [Device] that such a GPU could give:
// the whole GPU, a share of it, and each MIG profile at each placement. Counters
// say which devices exclude each other. A [Node] has GPUs, with what is held of
// each, and a [Request] asks for devices on one node. A [History] watches requests
// go by and learns a [Mix]: the requests to expect, with their odds.
//
// # The method
//
// [Place] gives each way to serve the request a [Cost], and takes the lowest.
// A cost has two parts, and the second only decides between equals in the first.
//
//  1. Bulk is the size of the devices, so a request gets no more than it needs.
//  2. Waste is how much GPU the mix is likely to leave unused on the node after
//     the placement, less how much before. Its unit is one GPU.
//
// The waste of a partitioned GPU is its free room, less the room that each kind
// of request in the mix could still fill by itself, averaged by their odds.
//
// # An example
//
// An A100 has eight memory slices. A 1g.5gb takes one of the first seven, and a
// 4g.20gb takes slices 0 to 3. The mix is half of each. One node has an empty
// A100. On another node's, a 2g.10gb holds slices 4 and 5. Now a 1g.5gb is asked
// for. Its bulk is the same everywhere, so waste decides. In slices:
//
//	                     slices    free  1g fills  4g fills  unused
//	second node, before  ....22..  6     5         4         1.5
//	  with it at 0       1...22..  5     4         0         3
//	  with it at 6       ....221.  5     4         4         1
//	first node, before   ........                            0
//	  with it at 6       ......1.  7     6         4         2
//
// Slice 0 adds 1.5 slices of waste, or 0.1875 GPUs, because it shuts out the
// 4g.20gb. Slice 6 takes away 0.0625. The empty GPU adds 0.25, and 0.311 more for
// the first use of a GPU, an NVLink group and a node. Each also pays 0.0125 for
// using a board that others want. The costs are thus 0.2, -0.05 and 0.5735, and
// the request goes to slice 6 of the second node. The package's Example runs this.
//
// # Where things are
//
// cost.go has all the terms of the waste and their weights, among them those for
// CPU and memory, for pods that need several GPUs, and for spreading. forecast.go
// works out one GPU's waste. search.go finds the best device on a node, and
// combine.go the best set of several. ratings.go spares the nodes that have not
// changed. [Explain] says why a request fits nowhere, and [Blockers] who is in its way.
//
// Boards and mixes cache what they have worked out, so nothing here is safe for
// concurrent use.
package placement
