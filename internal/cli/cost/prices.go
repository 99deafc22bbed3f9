package cost

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-gpu/kerf/internal/cli/table"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

const (
	// MaxPrices is the most rows that a price list may have.
	MaxPrices = 50_000
	maxPrice  = 1e7
	wildcard  = "*"
)

// PriceList has prices for one GPU and hour.
type PriceList struct {
	path, currency string
	// byNode has the rows for any node under "".
	byNode map[string][]priceRow
}

type priceRow struct {
	line  int
	words []string
	price float64
}

// ReadPrices reads a table with a price, and a model, a node or both.
func ReadPrices(path string) (*PriceList, error) {
	format := table.Format{
		Required: []string{"price"},
		Optional: []string{"model", "node", "currency"},
		Aliases: map[string][]string{
			"price": priceNames(),
			"model": {"GPU model", "GPU type", "GPU"},
			"node":  {"node name"},
		},
		MaxRows: MaxPrices,
	}
	list, seen := &PriceList{path: path, byNode: map[string][]priceRow{}}, map[[2]string]priceRow{}
	var firstMark, firstCode string
	return list, table.Read(path, format, func(row *table.Row) error {
		price, mark := row.Price("price", maxPrice)
		code := strings.ToUpper(row.Text("currency"))
		firstMark, firstCode = cmp.Or(firstMark, mark), cmp.Or(firstCode, code)
		if mark != "" && mark != firstMark {
			row.Reject("price", "earlier prices are in %s; write all in one currency", firstMark)
		}
		if code != "" && code != firstCode {
			row.Reject("currency", "earlier prices are in %.20q; write all in one currency", firstCode)
		}
		list.currency = cmp.Or(firstCode, firstMark)
		node, entry := strings.TrimPrefix(row.Plain("node"), wildcard), priceRow{row.Line, gpu.ModelWords(row.Plain("model")), price}
		switch {
		case strings.Contains(row.Text("node"), wildcard) && node != "":
			row.Reject("node", "patterns are not read; name one node, or price the model")
		case node == "" && len(entry.words) == 0 && row.Text("model") != wildcard && row.Text("node") != wildcard:
			row.Reject("model", "name a model or a node, or write %s for all other GPUs", wildcard)
		}
		key := [2]string{node, strings.Join(entry.words, " ")}
		if earlier, ok := seen[key]; !ok {
			seen[key], list.byNode[node] = entry, append(list.byNode[node], entry)
		} else if earlier.price != price {
			row.Reject("price", "line %d has another price for the same GPUs; remove one", earlier.line)
		}
		return nil
	})
}

// Currency is the list's sign or code, if it has one.
func (l *PriceList) Currency() string { return l.currency }

// InCurrency puts a sign before an amount, and a code after it.
func InCurrency(amount, currency string) string {
	if len([]rune(currency)) > 1 {
		return amount + "\u00a0" + currency
	}
	return currency + amount
}

// priceNames admits a heading such as "Price (USD/h)", and none with another period.
func priceNames() (names []string) {
	for _, currency := range []string{"", "USD", "EUR", "GBP"} {
		names = append(names, "hourly price"+currency)
		for _, period := range []string{"", "/h", "/hr", "/hour", "per hour", "/GPU-hour", "per GPU-hour"} {
			names = append(names, "price"+currency+period, "price"+period+currency)
		}
	}
	return names
}

// Find returns nil if no row fits. A row for the node wins, and then the one with the most of the model's words.
func (l *PriceList) Find(node, model string) (*float64, error) {
	words := gpu.ModelWords(model)
	for _, rows := range [][]priceRow{l.byNode[strings.ToLower(node)], l.byNode[""]} {
		var best, rival *priceRow
		for i := range rows {
			row := &rows[i]
			if slices.ContainsFunc(row.words, func(word string) bool { return !slices.Contains(words, word) }) {
				continue
			}
			if best == nil || len(row.words) > len(best.words) {
				best, rival = row, nil
			} else if len(row.words) == len(best.words) && row.price != best.price {
				rival = row
			}
		}
		if rival != nil {
			return nil, fmt.Errorf("%s: lines %d and %d both fit %q, at different prices; add a row with that whole name", l.path, best.line, rival.line, model)
		}
		if best != nil {
			return &best.price, nil
		}
	}
	return nil, nil
}

// unusedNodes are those in the list that have no GPU, such as misspelt ones.
func (l *PriceList) unusedNodes(gpus map[gpuKey]*meter) []string {
	unused := sets.KeySet(l.byNode).Delete("")
	for gpu := range gpus {
		unused.Delete(strings.ToLower(gpu.node))
	}
	return sets.List(unused)
}
