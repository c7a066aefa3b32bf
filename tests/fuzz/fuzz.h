/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * An input is a list of steps, which are played against one engine
 *
 * A step builds a frame, a command or a request that is right for the engine's
 * present state, and then overwrites a few of its bytes. So most steps get past
 * the first checks, and any byte can still take any value.
 */

#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include "tests/unit/harness/host.h"

#define RIG_PMEM_SIZE   (2 * DRV_PAGE_SIZE)
#define RIG_BUFFER_SIZE (4 * DRV_PAGE_SIZE)
#define RIG_SPARE_PAGES 12

typedef enum Action {
    DO_FRAME,
    DO_SEND,
    DO_RECV,
    DO_COMMAND,
    DO_SCRIBBLE,
    DO_POLL,
    DO_WAIT,
    DO_SYNC,
    DO_WIRE,
    DO_UNMAP,
    DO_FAULTS,
    DO_MIGRATE,
    DO_PORT_RING,
    DO_ACCIDENT,
    DO_REGISTER,
    DO_ETHERNET,
    DO_PROBE,
    DO_PAGING,
    DO_CONTEXT,
    NUM_ACTIONS,
} Action;

/* Step.flags. The low four are the packet's, or the request's. */
enum {
    STEP_OWN_FLAGS = 0x0f,
    STEP_HOLD = 0x10,           /* scheduled work does not run afterwards */
    STEP_OTHER = 0x20,          /* each action says what these two choose */
    STEP_ODD = 0x40,
};

/* Step.flags of an input's first step, which only describes the device */
enum {
    SETUP_NO_FLUSH = 1 << 0,
    SETUP_READ_PERSISTS = 1 << 1,
    SETUP_PATIENT = 1 << 2,
    SETUP_PSN_WRAPS = 1 << 3,
    SETUP_MIRRORS = 1 << 4,
    SETUP_SANITIZES = 1 << 5,
    SETUP_SHUFFLES = 1 << 6,
    SETUP_RECORDS = 1 << 7,
};

typedef struct Patch {
    uint8_t at;
    uint8_t len;
    uint8_t bytes[8];
} Patch;

/* Objects are named by their place in handle order, modulo their number */
typedef struct Step {
    uint8_t action;
    uint8_t object;
    uint8_t opcode;
    uint8_t flags;
    uint8_t lkey;
    uint8_t rkey;
    int8_t delta;
    uint8_t extra;
    uint16_t offset;
    uint16_t length;
    Patch patches[2];
} Step;

/* A migration input is this many steps, and then the stream */
#define STREAM_STEPS    12
#define STREAM_START    (STREAM_STEPS * sizeof(Step))
#define MAX_STEPS       64

/* What rig_populate() makes, in handle order */
enum {
    QP_GSI,
    QP_RC,
    QP_RC_KERNEL,               /* with the SRQ, IPv6, a VLAN and large slots */
    QP_UC,
    QP_UD,                      /* in a multicast group, on a tiny CQ */
    QP_RC_LOOP,
    QP_UC_LOOP,
    QP_XRC_INI,
    QP_XRC_TGT,
    NUM_RIG_QPS,
};

enum {
    SRQ_PLAIN,
    SRQ_XRC,
    SRQ_XRC_TINY,               /* on the tiny CQ */
};

/* The kernel's objects have none */
enum {
    CONTEXT_PROGRAM = 1,
    CONTEXT_BYSTANDER,
};

#define RIG_XRCD 1

enum {
    KEY_BUFFER,
    KEY_SCATTERED,              /* begins and ends inside pages */
    KEY_PMEM,
    KEY_READ_ONLY,
    KEY_DMA,
    KEY_FAST,
    KEY_ON_DEMAND,
    KEY_FOREIGN,                /* the bystander's */
    KEY_WINDOW_1,
    KEY_WINDOW_2,
};

#define NUM_GAUGES (RXF_CNT_PAGES - RXF_CNT_QPS + 1)

typedef struct Rig {
    World *world;
    Host *host;
    RxfNic *nic;
    RoceVerbs *verbs;
    Drv peer;                   /* only its addresses */
    uint64_t buffer;
    uint64_t spare;             /* pages for what the steps create */
    unsigned next_spare;
    /* Another program's QP, which no step can name */
    DrvQp *bystander;
    DrvMr bystander_mr;

    /* For audit.c */
    const RxfHostOps *host_ops;
    RxfHostOps ops;
    unsigned calls;             /* into the engine, which can do work */
    unsigned dmas, frames;      /* in this call into the engine */
    uint64_t gauges[NUM_GAUGES];
    GArray *mapped;             /* what the guest has put in page tables */
    bool kernel_wrote;          /* with a key that can reach any memory */
    bool corrupts;
} Rig;

typedef void SeedFunc(const void *data, size_t len);

/* libFuzzer's interface, whose own header is C++ */
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t len, size_t max,
                               unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t len, size_t max);

/* rig.c */
extern const uint8_t rig_group[ROCE_GID_LEN];
Rig *rig_new(const Step *setup);
void rig_populate(Rig *rig, const Step *setup);
void rig_check_bystander(Rig *rig);
void rig_free(Rig *rig);
/* NULL if there is none */
void *rig_pick(Rig *rig, RoceKind kind, unsigned n);
uint32_t rig_handle(Rig *rig, RoceKind kind, unsigned n);
/* An address at @offset in the @n-th key, and that key's value */
DrvSge rig_locate(Rig *rig, unsigned n, uint32_t offset, uint32_t length);
/* The guest's view, for adding entries. False: the ring is not in its RAM. */
bool rig_ring(Rig *rig, const RoceRing *ring, DrvRing *view);
void rig_poke(Rig *rig, uint64_t addr, const void *buf, size_t len);
void rig_migrate(Rig *rig);

/* audit.c */
void audit_start(Rig *rig);
void audit_objects(Rig *rig);
void audit_empty(Rig *rig);

/* steps.c */
void step_patch(const Step *step, void *buf, size_t len);
/* A step whose action is not among the bits of @actions does @usual instead */
void steps_play(Rig *rig, const Step *steps, size_t count, unsigned actions,
                Action usual);

/* frame.c, command.c, context.c */
void step_context(Rig *rig, const Step *step);
void step_frame(Rig *rig, const Step *step);
void step_probe(Rig *rig, const Step *step);
void step_command(Rig *rig, const Step *step);
void step_paging(Rig *rig, const Step *step);

/* link.c */
void run_link(const uint8_t *data, size_t len);
void seeds_of_link(SeedFunc *emit);

/* mutate.c. Each returns the new length. */
size_t mutate_steps(uint8_t *data, size_t len, size_t max, GRand *rand);
size_t mutate_stream(uint8_t *data, size_t len, size_t max, GRand *rand);

/* seeds.c */
void seeds_of_steps(SeedFunc *emit);
void seeds_of_settings(SeedFunc *emit);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rig, rig_free)

#endif
