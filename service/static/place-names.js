// Names that the service's table of airports lacks.

export const CONTINENTS = ["Africa", "Antarctica", "Asia", "Europe", "North America", "Oceania", "South America"];

// The table has these under other names, or under those of the towns that their airports lie in.
export const ALSO_CALLED = {
  Bali: "DPS", Britain: "GB", Cologne: "CGN", "Czech Republic": "CZ", Florence: "FLR", Genoa: "GOA", Goa: "GOI",
  "Great Britain": "GB", Holland: "NL", "Hong Kong, China": "HK", Korea: "KR", Kyoto: "OSA", "Macau, China": "MO",
  Montreal: "YMQ", Naples: "NAP", Saigon: "SGN", Seville: "SVQ", Turin: "TRN", Turkey: "TR", UAE: "AE", UK: "GB",
  US: "US", USA: "US", "United States of America": "US", Venice: "VCE", "Xi'an": "SIA",
};

// In "Denver, CO", CO is not Colombia.
export const STATES = {
  AB: "Alberta", AK: "Alaska", AL: "Alabama", AR: "Arkansas", AZ: "Arizona", BC: "British Columbia", CA: "California",
  CO: "Colorado", CT: "Connecticut", DC: "District of Columbia", DE: "Delaware", FL: "Florida", GA: "Georgia",
  HI: "Hawaii", IA: "Iowa", ID: "Idaho", IL: "Illinois", IN: "Indiana", KS: "Kansas", KY: "Kentucky", LA: "Louisiana",
  MA: "Massachusetts", MB: "Manitoba", MD: "Maryland", ME: "Maine", MI: "Michigan", MN: "Minnesota", MO: "Missouri",
  MS: "Mississippi", MT: "Montana", NB: "New Brunswick", NC: "North Carolina", ND: "North Dakota", NE: "Nebraska",
  NH: "New Hampshire", NJ: "New Jersey", NM: "New Mexico", NS: "Nova Scotia", NV: "Nevada", NY: "New York", OH: "Ohio",
  OK: "Oklahoma", ON: "Ontario", OR: "Oregon", PA: "Pennsylvania", QC: "Quebec", RI: "Rhode Island",
  SC: "South Carolina", SD: "South Dakota", SK: "Saskatchewan", TN: "Tennessee", TX: "Texas", UT: "Utah",
  VA: "Virginia", VT: "Vermont", WA: "Washington", WI: "Wisconsin", WV: "West Virginia", WY: "Wyoming",
};
