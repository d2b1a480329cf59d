// A vendor's own names and numbers in IPMI and PLDM, and the sensor among the records of a chip's own terminus.
// The expected bytes follow IPMI 2.0, section 43.1, and DSP0248, sections 28.4, 28.8 and 28.18.

#include <assert.h>
#include <string.h>

#include "plimsoll.h"

#define STARTS(bytes, ...) assert(memcmp(bytes, (uint8_t[]){__VA_ARGS__}, sizeof((uint8_t[]){__VA_ARGS__})) == 0)

static _Alignas(PLIMSOLL_ALIGNMENT) uint8_t memory[PLIMSOLL_BASE_BYTES];
static Plimsoll *controller;
static PlimsollStream stream;
static uint8_t out[PLIMSOLL_MCTP_MAX_MESSAGE];
static size_t length;

static const PlimsollIdentity identity = {
    .terminus_name = "NIC2",
    .sensor_name = "Risk",
    .sensor_id = 0x0142,
    .terminus_handle = 7,
    .entity_type = 135,
    .entity_instance = 2,
    .entity_container = 3,
};

static void ipmi(void) {
    assert(plimsoll_stream_init_ipmi(&stream, 49871, 9, 64) == PLIMSOLL_OK);
    PlimsollIpmi *ipmi = plimsoll_stream_ipmi(&stream);
    assert(plimsoll_ipmi_identify(ipmi, "Seventeen letters", 0x70, 0x71) == PLIMSOLL_INVALID);
    assert(plimsoll_ipmi_identify(ipmi, NULL, 0x70, 0x70) == PLIMSOLL_INVALID);
    assert(plimsoll_ipmi_identify(plimsoll_stream_ipmi(NULL), NULL, 1, 2) == PLIMSOLL_NULL);
    assert(plimsoll_ipmi_identify(ipmi, "Sixteen letters!", 0x70, 0x71) == PLIMSOLL_OK);

    const uint8_t whole_record[] = {0, 0, 0, 0, 0, 0xff}, first_chunk[] = {0xcf, 0xc2, 0x00, 0, 0, 1};
    plimsoll_ipmi_handle(ipmi, controller, 0x0a, 0x23, whole_record, sizeof whole_record, out, 100, &length);
    assert(length == 3 + 64 && out[3 + 4] == 64 - 5 && out[3 + 7] == 9);
    assert(memcmp(out + 3 + 47, "\xd0Sixteen letters!", 17) == 0);
    plimsoll_ipmi_handle(ipmi, controller, 0x2e, 0x01, first_chunk, sizeof first_chunk, out, 64, &length);
    STARTS(out, 0xc1);
    plimsoll_ipmi_handle(ipmi, controller, 0x2e, 0x70, first_chunk, sizeof first_chunk, out, 64, &length);
    STARTS(out, 0x00, 0xcf, 0xc2, 0x00);
}

static void own_terminus(void) {
    PlimsollPldm pldm;
    assert(plimsoll_pldm_init(&pldm, &(PlimsollIdentity){.sensor_id = 0}) == PLIMSOLL_INVALID);
    assert(plimsoll_pldm_init(&pldm, NULL) == PLIMSOLL_NULL && plimsoll_pldm_init(&pldm, &identity) == PLIMSOLL_OK);
    assert(plimsoll_pldm_record(&pldm, controller, 3, 40, out, sizeof out, &length) == PLIMSOLL_INVALID);
    assert(plimsoll_pldm_record(&pldm, controller, PLIMSOLL_RECORD_NUMERIC, 40, out, 80, &length) == PLIMSOLL_TOO_SMALL);

    plimsoll_pldm_record(&pldm, controller, PLIMSOLL_RECORD_NUMERIC, 40, out, sizeof out, &length);
    assert(length == PLIMSOLL_PLDM_MAX_RECORD);
    STARTS(out, 40, 0, 0, 0, 1, 0x02, 0, 0, 71, 0, 7, 0, 0x42, 0x01, 135, 0, 2, 0, 3, 0);
    plimsoll_pldm_record(&pldm, controller, PLIMSOLL_RECORD_SENSOR_NAME, 41, out, sizeof out, &length);
    assert(length == 29);
    STARTS(out, 41, 0, 0, 0, 1, 0x06, 0, 0, 19, 0, 7, 0, 0x42, 0x01, 1, 1, 'e', 'n', 0, 0, 'R', 0, 'i', 0, 's', 0, 'k', 0, 0);
    assert(plimsoll_pldm_read(&pldm, controller, out) == PLIMSOLL_OK);
    STARTS(out, 0x02, 0x02, 0, 0, 0, 0, 0, 0);
}

static void whole_terminus(void) {
    assert(plimsoll_stream_init_mctp(&stream, 49871, NULL) == PLIMSOLL_OK);
    PlimsollMctp *mctp = plimsoll_stream_mctp(&stream);
    assert(plimsoll_mctp_identify(mctp, &identity) == PLIMSOLL_OK);

    const uint8_t first_record[] = {0x01, 0x81, 0x02, 0x51, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0xff, 0, 0, 0};
    plimsoll_mctp_handle(mctp, controller, first_record, sizeof first_record, out, sizeof out, &length);
    STARTS(out + 16, 1, 0, 0, 0, 1, 0x10, 0, 0, 21, 0, 135, 0, 2, 0, 3, 0, 0, 1, 'e', 'n', 0, 0, 'N', 0, 'I', 0, 'C', 0, '2');
    plimsoll_mctp_handle(mctp, controller, (uint8_t[]){0x01, 0x81, 0x02, 0x11, 0x01, 0, 0}, 7, out, sizeof out, &length);
    assert(out[4] == 0x80);
    plimsoll_mctp_handle(mctp, controller, (uint8_t[]){0x01, 0x81, 0x02, 0x11, 0x42, 1, 0}, 7, out, sizeof out, &length);
    assert(out[4] == 0x00 && length == 5 + PLIMSOLL_PLDM_READING);
}

int main(void) {
    assert(plimsoll_init(memory, sizeof memory, 0, &controller) == PLIMSOLL_OK);
    ipmi();
    own_terminus();
    whole_terminus();
    return 0;
}
