package solver

import "slices"

const (
	pivotTolerance = 1e-9
	maxPivots      = 200
)

// tableau is the simplex method for the mix of plans whose fullest limit is least
// full. It maximises the sum of the plans' weights, with no limit loaded above 1.
// An error in it can weaken the bound, but not make it wrong.
type tableau struct {
	// columns has the limits' slacks, then the plans. Each ends with its reduced cost.
	columns [][]float64
	values  []float64
	basis   []int
}

func newTableau(rows int) *tableau {
	t := &tableau{values: make([]float64, rows+1)}
	for row := range rows {
		column := make([]float64, rows+1)
		column[row] = 1
		// Values that differ keep the method from cycling.
		t.values[row] = 1 + float64(row)*pivotTolerance
		t.columns, t.basis = append(t.columns, column), append(t.basis, row)
	}
	return t
}

// add takes in a plan's load on each limit, and finds the best mix anew.
func (t *tableau) add(load []float64) {
	rows := len(t.basis)
	column := make([]float64, rows+1)
	column[rows] = -1
	for slack, amount := range load {
		for row, value := range t.columns[slack] {
			column[row] += amount * value
		}
	}
	t.columns = append(t.columns, column)
	for range maxPivots {
		enters, leaves := 0, -1
		for i, c := range t.columns {
			if c[rows] < t.columns[enters][rows] {
				enters = i
			}
		}
		column := t.columns[enters]
		for row, value := range column[:rows] {
			if value > pivotTolerance && (leaves < 0 || t.values[row]*column[leaves] < t.values[leaves]*value) {
				leaves = row
			}
		}
		if column[rows] > -pivotTolerance || leaves < 0 {
			return
		}
		t.pivot(enters, leaves)
	}
}

func (t *tableau) pivot(enters, leaves int) {
	by := slices.Clone(t.columns[enters])
	eliminate := func(column []float64) {
		factor := column[leaves] / by[leaves]
		for row := range column {
			column[row] -= factor * by[row]
		}
		column[leaves] = factor
	}
	for _, column := range t.columns {
		eliminate(column)
	}
	eliminate(t.values)
	t.basis[leaves] = enters
}

// load is the mix's on its fullest limit.
func (t *tableau) load() float64 { return 1 / t.values[len(t.basis)] }

// prices returns the dual solution.
func (t *tableau) prices() prices {
	p := make(prices, len(t.basis))
	for i := range p {
		p[i] = t.columns[i][len(p)]
	}
	return normalised(p)
}

// mix returns each plan's part, in the order of their adding.
func (t *tableau) mix() []float64 {
	parts := make([]float64, len(t.columns))
	for row, column := range t.basis {
		parts[column] = t.values[row]
	}
	return normalised(parts[len(t.basis):])
}

// normalised makes values add up to 1, with none below 0.
func normalised(values []float64) []float64 {
	sum := 0.0
	for i := range values {
		values[i] = max(0, values[i])
		sum += values[i]
	}
	for i := range values {
		values[i] /= sum
	}
	return values
}
