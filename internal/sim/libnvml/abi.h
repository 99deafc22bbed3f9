// The layouts of the NVML structures that the library fills in.
#pragma once

#include <stdint.h>

typedef struct {
	char legacy_id[16];
	uint32_t domain, bus, device, device_id, subsystem_id;
	char id[32];
} pci_info;

typedef struct { uint64_t total, free, used; } memory_v1;
typedef struct { uint32_t version; uint64_t total, reserved, free, used; } memory_v2;
typedef struct { char *cgroup; uint64_t soft, hard; } set_memory_limits;
typedef struct { char *cgroup; uint64_t soft, hard, used; } get_memory_limits;
typedef struct { uint32_t version, value; } versioned_value;
typedef struct { uint32_t version, sensor; int32_t celsius; } temperature;
typedef struct { uint32_t gpu, memory; } utilization;
typedef struct { uint32_t pid; uint64_t memory; uint32_t gi, ci; } process_info;
typedef struct { process_info entry; uint64_t protected_memory; } wide_process_info;
typedef struct { uint32_t pid; uint64_t time; uint32_t sm, memory, encoder, decoder; } process_sample;
typedef struct { uint64_t device, kind, data; uint32_t gi, ci; } event_data;

typedef struct {
	uint32_t id, scope;
	int64_t time, latency;
	uint32_t value_type;
	int32_t status;
	uint64_t value;
} field_value;

typedef struct { uint32_t start, size; } placement;
typedef struct { uint32_t sms, copy, decoders, encoders, jpeg, ofa; } units;
typedef struct { units units; uint32_t gi_slices, ci_slices; uint64_t memory_mib; } mig_attributes;

typedef struct { uint64_t device; uint32_t id, profile; placement placement; } gi_info;
typedef struct { uint64_t device, gi; uint32_t id, profile; placement placement; } ci_info;

typedef struct {
	uint32_t id, p2p, slices, instances;
	units units;
	uint64_t memory_mib;
} gi_profile_v1;

typedef struct {
	uint32_t version, id, p2p, slices, instances;
	units units;
	uint64_t memory_mib;
	char name[96];
} gi_profile_v2;

typedef struct {
	uint32_t version, id, slices, instances;
	units units;
	uint64_t memory_mib;
	char name[96];
	uint32_t capabilities;
} gi_profile_v3;

typedef struct { uint32_t id, slices, instances; units units; } ci_profile_v1;
typedef struct { uint32_t version; ci_profile_v1 v1; char name[96]; } ci_profile_v2;
typedef struct { ci_profile_v2 v2; uint32_t capabilities; } ci_profile_v3;

typedef struct { uint32_t id; int32_t status; double value; uintptr_t names[3]; } gpm_metric;
typedef struct { uint32_t version, count; uint64_t first, second; gpm_metric metrics[1]; } gpm_request;
