package hardware

import (
	"errors"
	"fmt"
	"strings"
)

// Return is an NVML return code. Every refusal in this package wraps one.
type Return int

// NVML's return codes.
const (
	Success                  Return = 0
	ErrUninitialized         Return = 1
	ErrInvalidArgument       Return = 2
	ErrNotSupported          Return = 3
	ErrNoPermission          Return = 4
	ErrNotFound              Return = 6
	ErrInsufficientSize      Return = 7
	ErrDriverNotLoaded       Return = 9
	ErrTimeout               Return = 10
	ErrFunctionNotFound      Return = 13
	ErrGPULost               Return = 15
	ErrResetRequired         Return = 16
	ErrOperatingSystem       Return = 17
	ErrDriverMismatch        Return = 18
	ErrInUse                 Return = 19
	ErrMemory                Return = 20
	ErrInsufficientResources Return = 23
	ErrArgumentVersion       Return = 25
	ErrNotReady              Return = 27
	ErrUnknown               Return = 999
)

var returns = []struct {
	code       Return
	name, text string
}{
	{Success, "SUCCESS", "Success"},
	{ErrUninitialized, "UNINITIALIZED", "Uninitialized"},
	{ErrInvalidArgument, "INVALID_ARGUMENT", "Invalid Argument"},
	{ErrNotSupported, "NOT_SUPPORTED", "Not Supported"},
	{ErrNoPermission, "NO_PERMISSION", "Insufficient Permissions"},
	{ErrNotFound, "NOT_FOUND", "Not Found"},
	{ErrInsufficientSize, "INSUFFICIENT_SIZE", "Insufficient Size"},
	{ErrDriverNotLoaded, "DRIVER_NOT_LOADED", "Driver Not Loaded"},
	{ErrTimeout, "TIMEOUT", "Timeout"},
	{ErrFunctionNotFound, "FUNCTION_NOT_FOUND", "Function Not Found"},
	{ErrGPULost, "GPU_IS_LOST", "GPU is lost"},
	{ErrResetRequired, "RESET_REQUIRED", "GPU requires reset"},
	{ErrOperatingSystem, "OPERATING_SYSTEM", "GPU access blocked by the operating system"},
	{ErrDriverMismatch, "LIB_RM_VERSION_MISMATCH", "Driver/library version mismatch"},
	{ErrInUse, "IN_USE", "In use by another client"},
	{ErrMemory, "MEMORY", "Insufficient Memory"},
	{ErrInsufficientResources, "INSUFFICIENT_RESOURCES", "Insufficient Resources"},
	{ErrArgumentVersion, "ARGUMENT_VERSION_MISMATCH", "Argument version mismatch"},
	{ErrNotReady, "NOT_READY", "System is not in ready state"},
	{ErrUnknown, "UNKNOWN", "Unknown Error"},
}

// Error returns the text that nvmlErrorString gives.
func (r Return) Error() string {
	for _, known := range returns {
		if known.code == r {
			return known.text
		}
	}
	return ErrUnknown.Error()
}

// ParseReturn reads a code's name, such as IN_USE or NVML_ERROR_IN_USE.
func ParseReturn(s string) (Return, error) {
	name := strings.TrimPrefix(strings.TrimPrefix(strings.ToUpper(s), "NVML_"), "ERROR_")
	var names []string
	for _, known := range returns {
		if known.name == name {
			return known.code, nil
		}
		names = append(names, known.name)
	}
	return 0, fmt.Errorf("unknown NVML return code %q; choose from %s", s, strings.Join(names, ", "))
}

// Code returns the NVML return code that stands for err.
func Code(err error) Return {
	if err == nil {
		return Success
	}
	if code, ok := errors.AsType[Return](err); ok {
		return code
	}
	return ErrUnknown
}
