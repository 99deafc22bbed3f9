package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/kerf-gpu/kerf/internal/cli/table"
)

// dateOrder is the value of the --date-order flag.
type dateOrder table.DateOrder

func addDateOrderFlag(command *cobra.Command, order *table.DateOrder) {
	command.Flags().Var((*dateOrder)(order), "date-order", "dmy or mdy, for dates such as 3/2/2026")
	completeFlag(command, "date-order", choices(string(table.DayFirst), string(table.MonthFirst)))
}

func (o *dateOrder) String() string { return string(*o) }
func (o *dateOrder) Type() string   { return "order" }

func (o *dateOrder) Set(value string) error {
	if order := table.DateOrder(value); order != "" && order != table.DayFirst && order != table.MonthFirst {
		return errors.New("choose dmy or mdy")
	}
	*o = dateOrder(value)
	return nil
}
