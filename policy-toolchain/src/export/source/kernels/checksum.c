/* Returns zlib's CRC-32 of the values, each with its lower byte first. */
static uint32_t checksum(const int16_t *values, size_t count) {
  uint32_t crc = 0xffffffffu;
  for (; count > 0; count--) {
    crc ^= (uint16_t)*values++;
    for (unsigned bit = 0; bit < 16; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xedb88320u : 0);
  }
  return ~crc;
}
